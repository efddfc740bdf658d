"""What the overview and a player's page read. Each function gives its template's variables."""

from collections import Counter
from collections.abc import Iterable

from fastapi import HTTPException

from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import SEVERITIES, Severity
from fairwatch.audit.model import VERDICTS, Round
from fairwatch.audit.signals.assurance import LEAST_ROUNDS, Assurance
from fairwatch.store.findings import StoredFinding
from fairwatch.store.lookups import Lookups
from fairwatch.store.paging import FindingFilter, count_findings, findings_page
from fairwatch.store.round_lists import RoundFilter, rounds_page
from fairwatch.store.session import Session
from fairwatch.store.summary import Summary
from fairwatch.web.headline import too_early
from fairwatch.web.pages.lists import table_of
from fairwatch.web.pages.luck import luck_of
from fairwatch.web.pages.rendering import Facts

LUCK_ROUNDS = 200
_RECENT_ROUNDS, _RECENT_FINDINGS = 8, 4


def overview(
    session: Session, casino: Casino, summary: Summary, assurance: list[Assurance]
) -> Facts:
    severities = [each for each in SEVERITIES if summary.open_findings()[each]]
    # In a busy casino the very newest rounds are all still open, and say nothing.
    lookups = Lookups(session.connection)
    closed = lookups.latest_closed(_RECENT_ROUNDS)
    return {
        "assurance": assurance,
        "too_early": too_early(assurance),
        "least_rounds": LEAST_ROUNDS,
        "first_time": lookups.first_time(),
        "coverage": summary.coverage,
        "verdicts": summary.rounds(casino.games),
        "open_findings": summary.open_findings(),
        "findings": _gravest(session, severities),
        "acceptances": session.findings.acceptances.newest_first(),
        **table_of(session, casino, closed or _latest_rounds(session, casino, _RECENT_ROUNDS)),
    }


def _gravest(
    session: Session, severities: Iterable[Severity], player: str | None = None
) -> list[StoredFinding]:
    """A few open findings. Graver ones take the room, but hide no severity altogether."""
    found: list[StoredFinding] = []
    for severity in severities:
        wanted = FindingFilter(severity, statuses=["open"], player=player)
        found += findings_page(session, wanted, None, max(1, _RECENT_FINDINGS - len(found)))[0]
    return found


def _latest_rounds(
    session: Session, casino: Casino, limit: int, player: str | None = None
) -> list[Round]:
    return rounds_page(session, casino.games, RoundFilter(player=player), None, limit)[0]


def player(session: Session, casino: Casino, address: str) -> Facts:
    latest = _latest_rounds(session, casino, LUCK_ROUNDS, address)
    if not latest:
        raise HTTPException(404, "No round of this player is known.")
    lucks = {
        game: luck_of(each for each in reversed(latest) if each.game == game)
        for game in casino.games
    }
    counts = Counter(each.verdict for each in latest)
    played = {each.game for each in latest}
    signals = Lookups(session.connection).open_signals(casino.games, [address])
    own = [*_gravest(session, SEVERITIES, address), *(e for e in signals if e.finding.player)]
    own.sort(key=lambda each: SEVERITIES.index(each.finding.severity))
    warnings = FindingFilter("warning", statuses=["open"], player=address)
    warned = any(each.finding.severity == "warning" for each in own)
    return {
        "player": address,
        "verdicts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        "lucks": {game: luck for game, luck in lucks.items() if luck.rounds},
        "findings": [*{each.finding.id: each for each in own}.values()],
        "open_warnings": count_findings(session, warnings).rows if warned else 0,
        "game_warnings": [e for e in signals if not e.finding.player and e.finding.game in played],
    }
