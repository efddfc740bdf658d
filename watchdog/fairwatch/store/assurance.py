"""The bounds for all time, from what the signals and the totals have counted already."""

from fairwatch.audit.casino import Casino
from fairwatch.audit.signals.assurance import Assurance, Observed, Returns, Trials, assure
from fairwatch.audit.signals.state import GameState
from fairwatch.audit.signals.wagers import CHECKS, Bets, bets_for
from fairwatch.audit.tallies import RETURN_SUMS
from fairwatch.audit.unseen import unbounded_voids
from fairwatch.store.session import Session
from fairwatch.store.signals import load_timeline


class AssuranceReader:
    def __init__(self, casino: Casino) -> None:
        self._games = [*casino.games]
        self._bets = bets_for(casino.rules.signals)
        self._unbounded_voids = unbounded_voids(casino)

    def __call__(self, session: Session) -> list[Assurance]:
        """Its cost does not grow with the number of rounds."""
        states, totals = load_timeline(session).games, session.tallies.totals()
        observed = {
            game: self._observed(game, states.get(game) or GameState(), totals.get(game, {}))
            for game in self._games
        }
        fired = {
            (game, check)
            for game, amounts in totals.items()
            for check in CHECKS
            if amounts.get(f"standing:{check}")
        }
        return assure(observed, fired)

    def _observed(self, game: str, state: GameState, amounts: dict[str, float]) -> Observed:
        voids, picks, boards, draws = (
            _trials(state, check, self._bets)
            for check in ("void_rate", "loss_rate", "board_targeting", "result_bias")
        )
        rounds, *sums = (amounts.get(name, 0) for name in RETURN_SUMS)
        return Observed(
            picks.rounds + draws.rounds,
            None if game in self._unbounded_voids else voids._replace(expected=0),
            picks,
            boards,
            draws,
            Returns(int(rounds), *sums),
        )


def _trials(state: GameState, check: str, bets: Bets) -> Trials:
    if (signal := state.signals.get(check)) is None:
        return Trials()
    return Trials(signal.rounds, *signal.overall.current_totals(bets.wide[check])[:3])
