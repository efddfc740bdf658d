"""How the simulated casino, its players and the cluster behave. The default is plain and fair."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple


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
    played_on_from: int = 0
    puppets: float = 0
    """The chance that a player's game is followed by one of the casino's own."""
    fresh_puppets: bool = False
    insider_games: int = 0
    robbed_games: int = 0
    """After so many games, only the casino's own accounts play, and fairly."""

    # The terms. `max_payout` is the advertised cap, and the others depart from what is advertised.
    max_payout: int = 2_000_000_000
    edge_bps: int | None = None
    cap: int | None = None
    private_edge_bps: int | None = None
    private_cap: int | None = None
    endless_games: float = 0
    voided_whales: float = 0
    voided_from: int | None = None
    cap_percent_of_stake: int = 0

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
    derived_users: bool = False
    crash_bets: int = 2
    half_paid: float = 0
    unpaid: float = 0
    diverted: float = 0
    overcharge: int = 1
    emptied: bool = False
    drained: float = 0
    large_pot: int | None = None
    flooded_from: int | None = None

    # Honest life, which needs `moves_money`.
    rakeback: bool = False
    jackpots: float = 0
    bonus_in: Literal["settle", "call", "transaction"] = "settle"
    free_bets: float = 0
    wrapped_bank: bool = False
    tokens: int = 1
    credits_wins: bool = False
    deposits: float = 0
    top_ups: float = 0
    favoured_edge_bps: int | None = None
    rising_cap: bool = False
    swapped_fields: bool = False
    strangers: tuple[str, ...] = ()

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
        tricks = (*conduct.strangers, *self.changes.get("strangers", ()))
        return replace(replace(self.prepared(conduct), **self.changes), strangers=tricks)


def _paid(
    story: str, *signals: str, backdrop: dict[str, Any] | None = None, **changes: Any
) -> Behaviour:
    return Behaviour(changes, story, signals, {"moves_money": True, **(backdrop or {})})


def _stranger(trick: str, story: str) -> Behaviour:
    return _paid(f"strangers {story}", strangers=(trick,), backdrop={"timeout_slots": 100})


_HIGH_CAP = {"max_payout": 10**11}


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
    "stingy-cap": _paid(
        "caps every win at three quarters of its stake",
        "terms_changed",
        "return_shortfall",
        cap_percent_of_stake=75,
    ),
    "emptied-vault": _paid(
        "empties its vault, so that claims fail",
        "bank_short",
        emptied=True,
        backdrop={"credits_wins": True},
    ),
    "drained-vault": _paid(
        "drains its vault to an unknown wallet", "unexplained_outflow", drained=0.02
    ),
    "timed-by-pot": _paid(
        "holds Crash starts for a low point if the pot is large, else a high one",
        "result_bias",
        large_pot=7 * 10**7,
    ),
    "large-played-on": _paid(
        "plays wins on until they bust, in the largest tenth of stakes",
        "return_shortfall",
        played_on=True,
        played_on_from=4 * 10**8,
    ),
    "fresh-winners": _paid(
        "plays every real win on, while fresh accounts of its own win 40x",
        "return_shortfall",
        "lucky_player",
        "loss_rate",
        played_on=True,
        puppets=1 / 35,
        fresh_puppets=True,
        backdrop=_HIGH_CAP,
    ),
    "best-voided": _paid(
        "cancels only the best wins, one game in 220",
        "void_rate",
        voided_from=165 * 10**7,
        backdrop=_HIGH_CAP,
    ),
    "flooded-logs": _paid(
        "floods the log ahead of the games with nine tenths of the money",
        "unaudited_activity",
        flooded_from=10**8,
    ),
    "covered-up": _paid(
        "busts 150 games, and then plays fair games of its own",
        "loss_rate",
        false_busts=1,
        robbed_games=150,
    ),
}

# One round proves these, where those above take statistics.
PROVABLE_CHEATS = {
    "half-paid": _paid(
        "announces every win in full, and sends half of one in fifty",
        "payment_mismatch",
        half_paid=0.02,
    ),
    "overcharged": _paid("takes ten times the declared stake", "payment_mismatch", overcharge=10),
    "accomplice": _paid("sends wins to an accomplice", "payment_mismatch", diverted=1.0),
    "unpaid": _paid("announces wins, and does not pay them", "payment_mismatch", unpaid=1.0),
}

HONEST_LIFE = {
    "rakeback": _paid("each win comes with 1% of its stake", rakeback=True),
    "late-rakeback": _paid("rakeback follows each win", rakeback=True, bonus_in="transaction"),
    "jackpots": _paid("a second call adds a jackpot to some wins", jackpots=0.02, bonus_in="call"),
    "free-bets": _paid("some bets are free, and win the profit alone", free_bets=0.1),
    "wrapped-bank": _paid("a bank in wrapped SOL pays unwrapped", backdrop={"wrapped_bank": True}),
    "tokens": _paid("players stake SOL and two other tokens", backdrop={"tokens": 3}),
    "claims": _paid("wins begin to be credited, and are claimed in full later", credits_wins=True),
    "deposits": _paid("players deposit, and withdraw later", deposits=0.05),
    "top-ups": _paid("the operator tops the vault up, and withdraws what is spare", top_ups=0.01),
    "better-edge": _paid("three players get an edge of 0.5%", favoured_edge_bps=50),
    "rising-cap": _paid("the cap rises with the bank", rising_cap=True, top_ups=0.01),
    "swapped-fields": _paid("an upgrade swaps two fields", "rule_unconfirmed", swapped_fields=True),
}

STRANGERS = {
    "open-dust": _stranger("open", "leave games of one lamport open"),
    "refunded-dust": _stranger("refund", "let games of one lamport time out, and refund them"),
    "cheap-long-shots": _stranger("long-shot", "play tiny long shots from 20 wallets"),
    "failures": _stranger("fail", "send calls that fail"),
    "filled-logs": _stranger("flood", "fill a log, and then call the program"),
    "harmless-events": _stranger("event", "cause harmless events, in the IDL or not"),
    "reopened": _stranger("reopen", "reopen their accounts, and cut the next start's log"),
    "gifts": _stranger("gift", "slip gifts to the vault and to a player into their transactions"),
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
    **HONEST_LIFE,
    **STRANGERS,
}
