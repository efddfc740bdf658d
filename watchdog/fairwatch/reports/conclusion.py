"""The one rule that sums an audit up. Every output, and the exit status, only words its answer."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, to_builtins

from fairwatch.engine.offline import Report
from fairwatch.model.findings import SEVERITY_OF, Finding
from fairwatch.model.rounds import Verdict
from fairwatch.model.values import Count, Joined, Name, Phrase, Share, say
from fairwatch.signals.bounds import LEAST_ROUNDS

State = Literal["proof", "suspicion", "stale", "partial", "unchecked", "healthy"]
Caveat = Literal[
    "never_seen", "silent", "behind", "gaps", "blind_spots", "backlog", "period", "unjudged"
]
ByGame = Mapping[str, Mapping[str, float]]
"""By game, and then by name. What belongs to no game is under the empty name."""

# Strangers with a hundredth of the money can spoil their own rounds, and must not take green away.
LEAST_JUDGED_SHARE = 0.98

_CHECKED: tuple[Verdict, ...] = ("verified", "void", "mismatch")
_CAVEAT_OF: dict[str, Caveat] = {
    "coverage_gap": "gaps",
    "logs_truncated": "blind_spots",
    "event_undecodable": "blind_spots",
}
_INCOMPLETE = {"gaps", "blind_spots", "backlog", "period", "unjudged"}


class GameConclusion(Struct, frozen=True):
    state: State
    too_early: bool
    # A stake that is not known counts as an average one.
    judged_share: Annotated[float, Meta(description="Of the stakes in the game's closed rounds.")]


class Conclusion(Struct, frozen=True):
    state: Annotated[State, Meta(description="Only `healthy` may be shown as green.")]
    """The gravest that applies, in the order of `State`."""
    too_early: Annotated[
        bool, Meta(description="A game has too few rounds, so `healthy` is not green.")
    ]
    caveats: list[Caveat]
    """All that is wrong with our coverage, whatever the state."""
    critical: int
    warnings: int
    checked: int
    """Rounds that are verified, void or a mismatch."""
    unverifiable: int
    games: dict[str, GameConclusion]
    """Those with a closed round."""

    @property
    def early(self) -> bool:
        return self.state == "healthy" and self.too_early

    @property
    def out_of_date(self) -> bool:
        """Also when a finding leads, and so hides it from `state`."""
        return _out_of_date(self.caveats, self.checked)

    @property
    def title(self) -> Phrase:
        return say(f"conclusion.{'early' if self.early else self.state}")

    def reasons(self) -> list[Phrase]:
        """Why it is not green, beside any findings and the live caveats."""
        reasons = [say(f"caveat.{each}") for each in self.caveats if each in _INCOMPLETE]
        reasons += (
            say("conclusion.judged", game=Name(name, "game"), share=Share(game.judged_share))
            for name, game in self.games.items()
            if game.judged_share < LEAST_JUDGED_SHARE and self.checked
        )
        if self.early:
            young = (Name(name, "game") for name, game in self.games.items() if game.too_early)
            games = Joined(tuple(young), ", ")
            reasons.append(say("conclusion.too_few", least=Count(LEAST_ROUNDS), games=games))
        return reasons

    def to_json(self) -> dict[str, Any]:
        """For a report. It has the findings and the rounds themselves."""
        shown = ("state", "too_early", "caveats", "games")
        return {name: to_builtins(getattr(self, name)) for name in shown}


def conclude(findings: ByGame, rounds: ByGame, caveats: Collection[Caveat] = ()) -> Conclusion:
    """Take how many findings stand, by check, and the sums of `engine.tallies.weights`.

    `caveats` are the faults of coverage that no finding records.
    """
    closed = {
        game: sums for game, sums in rounds.items() if _count(sums, *_CHECKED, "unverifiable")
    }
    shares = {game: _judged_share(sums) for game, sums in closed.items()}
    checked = {game: _count(sums, *_CHECKED) for game, sums in closed.items()}
    games = {}
    for game, share in shares.items():
        own = [findings.get(game, {}), findings.get("", {})]
        state, *_ = _weigh(own, caveats, checked[game], share)
        games[game] = GameConclusion(state, checked[game] < LEAST_ROUNDS, share)
    total = sum(checked.values())
    state, faults, critical, warnings = _weigh(
        findings.values(), caveats, total, min(shares.values(), default=1)
    )
    too_early = not games or any(game.too_early for game in games.values())
    unverifiable = sum(_count(sums, "unverifiable") for sums in closed.values())
    return Conclusion(state, too_early, faults, critical, warnings, total, unverifiable, games)


def conclude_report(report: Report, caveats: Collection[Caveat] = ()) -> Conclusion:
    return conclude(by_check(report.findings), report.weights, caveats)


def by_check(findings: Iterable[Finding]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for finding in findings:
        counts.setdefault(finding.game or "", Counter())[finding.check] += finding.weighs
    return counts


def _weigh(
    findings: Iterable[Mapping[str, float]], given: Iterable[Caveat], checked: int, share: float
) -> tuple[State, list[Caveat], int, int]:
    severities, caveats = Counter[str](), {*given}
    for check, count in (pair for counts in findings for pair in counts.items() if pair[1]):
        severities[SEVERITY_OF.get(check, "info")] += int(count)
        caveats.update([_CAVEAT_OF[check]] if check in _CAVEAT_OF else ())
    if checked and share < LEAST_JUDGED_SHARE:
        caveats.add("unjudged")
    applies: dict[State, object] = {
        "proof": severities["critical"],
        "suspicion": severities["warning"],
        "stale": _out_of_date(caveats, checked),
        "partial": caveats & _INCOMPLETE,
        "unchecked": not checked,
    }
    state: State = next((state for state, holds in applies.items() if holds), "healthy")
    listed = [each for each in get_args(Caveat) if each in caveats]
    return state, listed, severities["critical"], severities["warning"]


def _out_of_date(caveats: Collection[Caveat], checked: int) -> bool:
    return "silent" in caveats or "behind" in caveats or ("never_seen" in caveats and checked > 0)


def _count(sums: Mapping[str, float], *verdicts: Verdict, of: str = "verdict") -> int:
    return round(sum(sums.get(f"{of}:{verdict}", 0) for verdict in verdicts))


def _judged_share(sums: Mapping[str, float]) -> float:
    def weight(*verdicts: Verdict) -> float:
        unknown = _count(sums, *verdicts) - _count(sums, *verdicts, of="with_stake")
        return _count(sums, *verdicts, of="stakes") + unknown * average

    closed = (*_CHECKED, "unverifiable")
    staked = _count(sums, *closed, of="stakes")
    average = staked / _count(sums, *closed, of="with_stake") if staked > 0 else 1
    return round(weight(*_CHECKED) / weight(*closed), 6)
