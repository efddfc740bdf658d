"""What the overview and the lists read. Each function gives its template's variables."""

import re
from collections import Counter

from fastapi import HTTPException

from fairwatch.audit.casino import Casino
from fairwatch.audit.model import VERDICTS, Round
from fairwatch.audit.signals.assurance import LEAST_ROUNDS, Assurance
from fairwatch.store import paging
from fairwatch.store.findings import STANDING, Status, StoredFinding
from fairwatch.store.lookups import Lookups
from fairwatch.store.paging import FindingFilter, Place, RoundFilter
from fairwatch.store.session import Session
from fairwatch.store.summary import Summary
from fairwatch.web.headline import too_early
from fairwatch.web.pages.luck import luck_of
from fairwatch.web.pages.rendering import Facts

PAGE_SIZE = 25
LUCK_ROUNDS = 200
STATUSES: tuple[Status, ...] = ("open", "resolved", "withdrawn")
_RECENT_ROUNDS, _RECENT_FINDINGS = 8, 4
_PLACE = re.compile(r"([0-9]{1,19})\.([a-z]{1,20})\.([A-Za-z0-9:~]{1,100})")
_BAD_PLACE = "`before` is not a place in this list."


def overview(
    session: Session, casino: Casino, summary: Summary, assurance: list[Assurance]
) -> Facts:
    gravest: list[StoredFinding] = []
    for severity, count in summary.open_findings().items():
        if count and (room := _RECENT_FINDINGS - len(gravest)):
            wanted = FindingFilter(severity=severity, statuses=["open"])
            gravest += paging.findings_page(session, wanted, None, room)[0]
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
        "findings": gravest,
        "acceptances": session.findings.acceptances.newest_first(),
        "rounds": closed or latest_rounds(session, casino, _RECENT_ROUNDS),
    }


def latest_rounds(
    session: Session, casino: Casino, limit: int, player: str | None = None
) -> list[Round]:
    places, _ = paging.list_rounds(session, casino.games, RoundFilter(player=player), None, limit)
    return paging.load_rounds(session, places)


def round_list(session: Session, casino: Casino, before: str, player: str | None = None) -> Facts:
    wanted = RoundFilter(player=player)
    places, older = paging.list_rounds(session, casino.games, wanted, _place(before), PAGE_SIZE)
    return {
        "rounds": paging.load_rounds(session, places),
        "older": older and ".".join(map(str, older)),
    }


def player(session: Session, casino: Casino, address: str, before: str) -> Facts:
    latest = latest_rounds(session, casino, LUCK_ROUNDS, address)
    if not latest:
        raise HTTPException(404, "No round of this player is known.")
    lucks = {
        game: luck_of(each for each in reversed(latest) if each.game == game)
        for game in casino.games
    }
    counts = Counter(each.verdict for each in latest)
    browser = Lookups(session.connection)
    played = {each.game for each in latest}
    signals = [
        each
        for each in browser.open_signals(casino.games, address)
        if each.finding.player or each.finding.game in played
    ]
    return {
        "player": address,
        "verdicts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        "lucks": {game: luck for game, luck in lucks.items() if luck.rounds},
        "findings": [
            *(each for each in signals if each.finding.player),
            *browser.findings_in_rounds_of(address, _RECENT_FINDINGS),
        ],
        "game_warnings": [each for each in signals if not each.finding.player],
        **round_list(session, casino, before, address),
    }


def findings(session: Session, summary: Summary, filters: dict[str, str], before: str) -> Facts:
    if not re.fullmatch("[0-9]{0,18}", before):
        raise HTTPException(400, _BAD_PLACE)
    wanted = FindingFilter(
        severity=filters["severity"] or None,
        check=filters["check"] or None,
        game=filters["game"] or None,
        statuses=[each for each in STATUSES if each == filters["status"]] or STANDING,
    )
    found, older = paging.findings_page(session, wanted, int(before) if before else None, PAGE_SIZE)
    return {
        "findings": found,
        "older": older and str(older),
        "filters": filters,
        "statuses": STATUSES,
        "open_findings": summary.open_findings(),
    }


def _place(text: str) -> Place | None:
    if not text:
        return None
    match = _PLACE.fullmatch(text)
    if not match or int(match[1]) >= 2**63:
        raise HTTPException(400, _BAD_PLACE)
    return Place(int(match[1]), match[2], match[3])
