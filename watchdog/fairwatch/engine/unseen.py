"""What a configuration cannot see, for `init` and the About page."""

from fairwatch.engine.binding import bind
from fairwatch.engine.casino import Casino
from fairwatch.model.game import Carried, Game
from fairwatch.model.values import Name, Phrase, Share, say


def unseen_cheats(casino: Casino) -> list[Phrase]:
    """One sentence each: every game's own, then those that no configuration can see."""
    cheats: list[Phrase] = []
    for game in casino.rules.games():
        if game.name in casino.games:
            cheats += game.unseen(carried_fields(casino, game))
        elif casino.rules.only_games:
            cheats.append(say("unseen.game", game=Name(game.name, "game")))
    if casino.rules.ignored_events:
        cheats.append(say("unseen.ignored"))
    allowed = Share(casino.rules.signals.allowed_void_share)
    return [*cheats, *_unseen_payments(casino), say("unseen.small", voids=allowed)]


def _unseen_payments(casino: Casino) -> list[Phrase]:
    paying = any(game.reads_balances for game in casino.games.values())
    return [say("unseen.payments"), say("unseen.taken_back")] if paying else []


def uncounted_voids(casino: Casino) -> set[str]:
    """The games that have a cancel which we cannot read, so that their void ratio is unknown."""
    return {
        name
        for name, game in casino.games.items()
        if "cancel" in game.events and "cancel" not in carried_fields(casino, game)
    }


def unbounded_voids(casino: Casino) -> set[str]:
    """Those games, and the ones in which a round that is dropped leaves no trace."""
    return uncounted_voids(casino) | {
        name for name, game in casino.games.items() if len(game.events) + len(game.inputs) == 1
    }


def carried_fields(casino: Casino, game: Game) -> Carried:
    """What can be read under every one of the IDLs that have the game."""
    bound = [
        {each.kind: each.carried for each in bindings.values()}
        for idl in casino.layouts.idls.values()
        if (bindings := bind(game, idl))
    ]
    return {
        kind: frozenset.intersection(*(each[kind] for each in bound))
        for kind in game.events
        if bound and all(kind in each for each in bound)
    }
