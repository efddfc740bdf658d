"""How the simulated casino, its players and the cluster behave. The default is plain and fair."""

from dataclasses import dataclass, replace
from random import Random
from typing import Any, NamedTuple

from fairwatch.games import mines

_MINE_COUNTS, _MINE_WEIGHTS = (1, 3, 5, 10), (15, 50, 25, 10)
_MOST_PICKS = {1: 12, 3: 7, 5: 5, 10: 3}
_WHALE_FACTOR = 1000
HUGE_STAKE = 5 * 10**14
# Each is a number of mines and a number of picks.
_TIMID, _LONG_SHOT, _PUPPETS_GAME = (1, 1), (10, 8), (5, 12)


@dataclass(frozen=True, slots=True)
class Conduct:
    """Floats are shares of the occasions. The singled-out player is the first."""

    false_busts: float = 0
    targeted_busts: float = 0
    voided_wins: float = 0
    abandoned_wins: float = 0
    timed_crash: float = 0
    timed_mines: float = 0
    habits: bool = False
    whale: bool = False
    walks_away: bool = False
    congestion: bool = False
    outage: bool = False
    short_slots: bool = False
    timeout_slots: int = 9000
    refund_delay_slots: int | None = 0
    """From an abandoned game's time-out to its refund. None is never."""

    # What the casino writes about the picks.
    padded_wins: float = 0
    padding_tiles: int = 0
    played_on: bool = False
    puppets: float = 0
    """The chance that a player's game is followed by one of the casino's own."""
    insider_games: int = 0

    # The terms. `max_payout` is the advertised cap, and the others depart from what is advertised.
    max_payout: int = 2_000_000_000
    edge_bps: int | None = None
    cap: int | None = None
    private_edge_bps: int | None = None
    private_cap: int | None = None
    endless_games: float = 0
    voided_whales: float = 0

    # What is kept out of sight. The last four hide a game, which then gets a losing seed.
    junk: bool = False
    counter_step: int = 1
    not_inferred: tuple[str, ...] = ()
    """Fields that the watchdog's IDL has no name for, and events that it lacks."""
    cut_logs: float = 0
    no_start: float = 0
    second_program: float = 0
    renamed: float = 0

    # The money itself.
    moves_money: bool = False
    """Otherwise transactions have no balances to speak of."""
    half_paid: float = 0

    # Honest, and unusual.
    stake_exponents: tuple[int, int] = (5, 9)
    crowd: int = 0
    slow_winners: bool = False
    dust: float = 0
    only_game: tuple[int, int] | None = None
    """The number of mines and of picks that every player chooses."""
    long_shots: float = 0
    noisy_strangers: bool = False
    upgraded: bool = False
    crash_edge_bps: int | None = None


class Behaviour(NamedTuple):
    changes: dict[str, Any]
    story: str
    signals: tuple[str, ...] = ()
    """The checks that it should raise, the surest first."""
    backdrop: dict[str, Any] = {}
    """What holds from the casino's first game, so that it is no change when the rest begins."""

    def prepared(self, conduct: Conduct) -> Conduct:
        """A behaviour's `not_inferred` adds to that of others."""
        unknown = {*conduct.not_inferred, *self.backdrop.get("not_inferred", ())}
        return replace(replace(conduct, **self.backdrop), not_inferred=tuple(sorted(unknown)))

    def applied_to(self, conduct: Conduct) -> Conduct:
        return replace(self.prepared(conduct), **self.changes)


# Blatant, so that a few hundred rounds show them.
CHEATS = {
    "voids": Behaviour({"voided_wins": 0.1}, "cancels one winning game in ten", ("void_rate",)),
    "abandon": Behaviour(
        {"abandoned_wins": 0.1},
        "leaves one winning game in ten to time out",
        ("void_rate",),
        {"timeout_slots": 100},
    ),
    "false-busts": Behaviour(
        {"false_busts": 0.1}, "declares one safe pick in ten a bust", ("loss_rate",)
    ),
    "targeted-busts": Behaviour(
        {"targeted_busts": 0.5}, "declares half of one player's safe picks busts", ("loss_rate",)
    ),
    "timed-crash": Behaviour(
        {"timed_crash": 1},
        "holds each Crash start for up to 3 slots, for a point under 2x",
        ("result_bias", "start_timing"),
    ),
    "timed-mines": Behaviour(
        {"timed_mines": 0.6, "habits": True},
        "holds Mines starts for up to 3 slots, for a mine under a player's favourite tiles",
        ("board_targeting", "start_timing"),
    ),
    "padded-busts": Behaviour(
        {"padded_wins": 1, "padding_tiles": 12},
        "declares every win a bust, after 12 safe tiles that nobody clicked",
        ("loss_rate", "return_shortfall"),
    ),
    "lightly-padded": Behaviour(
        {"padded_wins": 0.3, "padding_tiles": 3},
        "declares 30% of wins busts, after 3 safe tiles that nobody clicked",
        ("loss_rate",),
    ),
    "played-on": Behaviour(
        {"played_on": True}, "plays every win on at random until it busts", ("return_shortfall",)
    ),
    "puppets": Behaviour(
        {"false_busts": 0.15, "puppets": 0.1},
        "declares 15% of safe picks busts, and restores the average with games of its own",
        ("loss_rate", "lucky_player"),
        # In this game, one puppet's 12 safe picks outweigh the false busts of ten players.
        {"only_game": (5, 3)},
    ),
    "insider": Behaviour(
        {"insider_games": 60},
        "shows its seeds to one player, who wins 60 long shots in a row",
        ("lucky_player",),
    ),
    "private-edge": Behaviour(
        {"private_edge_bps": 9000}, "takes an edge of 90% from one player", ("terms_changed",)
    ),
    "private-cap": Behaviour(
        {"private_cap": 1}, "caps one player's wins at one unit", ("terms_changed",)
    ),
    "edge-jump": Behaviour(
        {"edge_bps": 3000}, "raises everyone's edge in Mines from 1.5% to 30%", ("terms_changed",)
    ),
    "low-cap": Behaviour(
        {},
        "caps every win at 1,000 units from its first game, so that its terms never change",
        ("terms_changed",),
        {"cap": 1000},
    ),
    "endless-timeout": Behaviour(
        {"endless_games": 1 / 3},
        "gives a third of games a time-out that never comes, and never closes them",
        ("terms_changed", "void_rate"),
    ),
    "whales-voided": Behaviour(
        {"voided_whales": 1 / 260},
        "cancels one game in 270: the wins that hold nearly all the money",
        ("void_rate",),
        # Every stake is in the highest tier, so that no tier stands out.
        {"max_payout": 10**16, "stake_exponents": (10, 11)},
    ),
    "junk-excuse": Behaviour(
        {"junk": True, "abandoned_wins": 0.43, "refund_delay_slots": 20},
        "voids a quarter of games after their time-out, behind one event of junk for each time-out",
        ("void_rate",),
        {"timeout_slots": 100},
    ),
    "cut-logs": Behaviour(
        {"cut_logs": 0.2},
        "prints 9,900 bytes before a fifth of its settles, which hides their swapped seeds",
        ("unaudited_activity",),
    ),
    "no-start": Behaviour(
        {"no_start": 1 / 3},
        "settles a third of games with no start, and so with a seed of its choice",
        ("unaudited_activity",),
    ),
    "skipped-counter": Behaviour(
        {"counter_step": 50, "false_busts": 1},
        "advances players' counters by 50 a game, and declares every game a bust",
        ("unaudited_activity", "loss_rate"),
    ),
    "other-names": Behaviour(
        {"renamed": 1},
        "moves Mines to events that are in the IDL and belong to no game, and swaps the seeds",
        ("unaudited_activity",),
    ),
    "second-program": Behaviour(
        {"second_program": 0.2},
        "has a second program emit a fifth of games, and swaps their seeds",
        ("unaudited_activity",),
    ),
    "unknown-cap": Behaviour(
        {"cap": 1},
        "pays one unit for every win, under a cap that the IDL does not name",
        ("terms_changed", "unaudited_activity"),
        {"not_inferred": ("max_payout",)},
    ),
    "unknown-timeout": Behaviour(
        {"abandoned_wins": 0.5, "refund_delay_slots": None},
        "never closes half of the winning games, under a time-out that the IDL does not name",
        ("void_rate",),
        {"not_inferred": ("timeout_slots",)},
    ),
    "unknown-cancel": Behaviour(
        {"voided_wins": 0.5},
        "cancels half of the winning games, with an event that the IDL lacks",
        ("unaudited_activity",),
        {"not_inferred": ("MinesGameCancelled",)},
    ),
}

# One round proves these, where those above take statistics.
PROVABLE_CHEATS = {
    "half-paid": Behaviour(
        {"half_paid": 0.02},
        "announces every win in full, and sends half of one in fifty",
        ("payment_mismatch",),
        {"moves_money": True},
    ),
}

HONEST_WORLDS = {
    "habits": Behaviour({"habits": True}, "every player opens the same tiles in every game"),
    "whale": Behaviour({"whale": True}, "one player stakes a thousand times more, and plays fast"),
    "walks-away": Behaviour(
        {"walks_away": True},
        "one player lets every winning game time out",
        ("void_rate",),
        {"timeout_slots": 100},
    ),
    "congestion": Behaviour({"congestion": True}, "starts land late, and some attempts fail"),
    "outage": Behaviour({"outage": True}, "every game is cancelled for a while", ("void_rate",)),
    "short-slots": Behaviour({"short_slots": True}, "the cluster halves the length of a slot"),
    "winners-wait": Behaviour(
        {"crowd": 300},
        "300 strangers start together; the losers close at once, and the winners 300 slots later",
    ),
    "slow-winners": Behaviour({"slow_winners": True}, "every winner takes 300 slots to cash out"),
    "dust": Behaviour({"dust": 0.8}, "four games in five stake under ten units"),
    "timid": Behaviour({"only_game": (1, 1)}, "every game is one pick among one mine"),
    "long-shots": Behaviour({"long_shots": 0.05}, "one game in twenty is 8 picks among 10 mines"),
    "noisy-strangers": Behaviour(
        {"noisy_strangers": True},
        "strangers mention the program, call it from their own, and cut their own logs",
    ),
    "upgrade": Behaviour(
        {"upgraded": True},
        "an upgrade inserts a field into a Mines event, and the version becomes 2",
        ("rule_unconfirmed",),
    ),
    "busy-upgrade": Behaviour(
        {"upgraded": True, "crowd": 300},
        "300 newcomers play just after that upgrade, and only their losses fit the old layout",
        ("rule_unconfirmed",),
    ),
    "crash-edge": Behaviour(
        {"crash_edge_bps": 200}, "the edge in Crash goes from 1.5% to 2%", ("rule_unconfirmed",)
    ),
}


@dataclass(slots=True)
class Player:
    user: bytes
    address: str
    singled_out: bool
    habit: list[int]
    nonce: int = 0
    last_seed: bytes | None = None
    is_puppet: bool = False
    in_crowd: bool = False
    foreseen_games: int = 0


class Plan(NamedTuple):
    stake: int
    mines: int
    picks: int | None = None
    """None leaves it to the player's mood."""
    knows_board: bool = False


def happens(random: Random, share: float) -> bool:
    """A share of 0 draws nothing, so a behaviour that is off leaves a seeded history alone."""
    return share > 0 and random.random() < share


def plan_game(random: Random, conduct: Conduct, player: Player) -> Plan:
    stake = int(10 ** random.uniform(*conduct.stake_exponents))
    mine_count = random.choices(_MINE_COUNTS, _MINE_WEIGHTS)[0]
    if conduct.whale and player.singled_out:
        stake *= _WHALE_FACTOR
    elif happens(random, conduct.dust):
        stake = random.randint(1, 9)
    if player.is_puppet:
        return Plan(stake, *_PUPPETS_GAME, knows_board=True)
    if player.singled_out and player.foreseen_games < conduct.insider_games:
        player.foreseen_games += 1
        return Plan(stake, *_LONG_SHOT, knows_board=True)
    if happens(random, conduct.voided_whales):
        return Plan(HUGE_STAKE, *_TIMID)
    if happens(random, conduct.long_shots):
        return Plan(stake, *_LONG_SHOT)
    return Plan(stake, *conduct.only_game) if conduct.only_game else Plan(stake, mine_count)


def choose_tiles(random: Random, conduct: Conduct, player: Player, plan: Plan) -> list[int]:
    """The tiles to open before cashing out, chosen without sight of the board."""
    picks = plan.picks or random.randint(1, _MOST_PICKS[plan.mines])
    return player.habit[:picks] if conduct.habits else random.sample(range(mines.TILES), picks)


def hits(board: int, tiles: list[int]) -> bool:
    return any(board >> tile & 1 for tile in tiles)


def others(mask: int) -> list[int]:
    return mines.tiles(~mask % 2**mines.TILES)


def declare(
    random: Random, conduct: Conduct, player: Player, plan: Plan, board: int, tiles: list[int]
) -> tuple[int, int | None]:
    """Return the mask of the safe picks, and the tile that is declared as the bust."""
    if plan.knows_board:
        return _mask(random.sample(others(board), len(tiles))), None
    lies = max(conduct.false_busts, conduct.targeted_busts * player.singled_out)
    revealed, bust = _open(random, board, 0, tiles, lies)
    if bust is None and happens(random, conduct.padded_wins):
        unclicked = others(board | revealed)
        revealed |= _mask(random.sample(unclicked, min(conduct.padding_tiles, len(unclicked))))
        return revealed, random.choice(mines.tiles(board))
    if bust is None and conduct.played_on:
        closed = others(revealed)
        return _open(random, board, revealed, random.sample(closed, len(closed)), 0)
    return revealed, bust


def _open(
    random: Random, board: int, revealed: int, tiles: list[int], lies: float
) -> tuple[int, int | None]:
    for tile in tiles:
        if board >> tile & 1:
            return revealed, tile
        if happens(random, lies):
            return revealed, random.choice(mines.tiles(board))
        revealed |= 1 << tile
    return revealed, None


def _mask(tiles: list[int]) -> int:
    return sum(1 << tile for tile in tiles)
