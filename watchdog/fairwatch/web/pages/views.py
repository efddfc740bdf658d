"""What the overview and the lists read. Each function gives its template's variables."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter

from fastapi import HTTPException

from fairwatch.audit.casino import Casino
from fairwatch.audit.findings import SEVERITIES, SEVERITY_OF
from fairwatch.audit.model import VERDICTS, Round
from fairwatch.audit.signals.bets import CHECKS
from fairwatch.store.browsing import Browser, Place
from fairwatch.store.findings import StoredFinding
from fairwatch.store.session import Session
from fairwatch.store.summary import Summary
from fairwatch.web.headline import headline
from fairwatch.web.pages.language import Language
from fairwatch.web.pages.luck import Luck, luck_of
from fairwatch.web.pages.plotting import Chart, Layer
from fairwatch.web.pages.rendering import Facts

PAGE_SIZE = 25
LUCK_ROUNDS = 200
STATUSES = ("open", "resolved", "withdrawn")
_RECENT_ROUNDS, _RECENT_FINDINGS = 8, 4
_ABOUT_PLAYERS = [(check, "open") for check in CHECKS]
_PLACE = re.compile(r"([0-9]{1,19})\.([0-9]{1,19})\.([a-z]{1,20})\.([A-Za-z0-9:~]{1,100})")


def overview(session: Session, casino: Casino, summary: Summary) -> Facts:
    browser = Browser(session.connection)
    gravest: list[StoredFinding] = []
    for severity in SEVERITIES:
        if room := _RECENT_FINDINGS - len(gravest):
            checks = (name for name, its in SEVERITY_OF.items() if its == severity)
            gravest += browser.findings(_present(summary, checks, ["open"]), room)
    return {
        "headline": headline(summary, time.time()),
        "coverage": summary.coverage,
        "verdicts": summary.rounds(casino.games),
        "open_findings": summary.open_findings(),
        "findings": gravest,
        # In a busy casino the very newest rounds are all still open, and say nothing.
        "rounds": browser.latest_closed(_RECENT_ROUNDS) or browser.latest_rounds(_RECENT_ROUNDS),
    }


def all_rounds(session: Session, before: str) -> Facts:
    return _paged(Browser(session.connection).latest_rounds(PAGE_SIZE + 1, _place(before)))


def player(session: Session, casino: Casino, t: Language, address: str, before: str) -> Facts:
    browser = Browser(session.connection)
    latest = browser.rounds_of_player(address, casino.games, LUCK_ROUNDS)
    if not latest:
        raise HTTPException(404, "No round of this player is known.")
    history = latest
    if before:
        history = browser.rounds_of_player(address, casino.games, PAGE_SIZE + 1, _place(before))
    lucks = {
        game: luck_of(each for each in reversed(latest) if each.game == game)
        for game in casino.games
    }
    counts = Counter(each.verdict for each in latest)
    return {
        "player": address,
        "verdicts": {verdict: counts[verdict] for verdict in VERDICTS if counts[verdict]},
        "lucks": [
            (game, luck, _luck_chart(t, luck)) for game, luck in lucks.items() if luck.rounds
        ],
        "findings": [
            *browser.findings_in_rounds_of(address, _RECENT_FINDINGS),
            *browser.findings(_ABOUT_PLAYERS, _RECENT_FINDINGS, player=address),
        ],
        **_paged(history),
    }


def findings(session: Session, summary: Summary, filters: dict[str, str], before: str) -> Facts:
    severity, check, game, status = itemgetter("severity", "check", "game", "status")(filters)
    if before and not re.fullmatch("[0-9]{1,18}", before):
        raise HTTPException(400, "`before` is not a place in this list.")
    checks = (
        name for name, its in SEVERITY_OF.items() if check in ("", name) and severity in ("", its)
    )
    found = Browser(session.connection).findings(
        _present(summary, checks, [status] if status else STATUSES[:2], game),
        PAGE_SIZE + 1,
        before_seq=int(before) if before else None,
        game=game,
    )
    return {
        "findings": found[:PAGE_SIZE],
        "older": str(found[PAGE_SIZE - 1].seq) if len(found) > PAGE_SIZE else None,
        "filters": filters,
        "statuses": STATUSES,
        "open_findings": summary.open_findings(),
    }


def _present(
    summary: Summary, checks: Iterable[str], statuses: Sequence[str], game: str = ""
) -> list[tuple[str, str]]:
    """The pairs of check and status that the totals do not rule out."""
    games = [game] if game else summary.totals["all"]
    pairs = []
    for check in checks:
        opened, standing = (
            sum(summary.tally(each, f"{kind}:{check}") for each in games)
            for kind in ("open", "standing")
        )
        possible = {"open": opened, "resolved": standing - opened, "withdrawn": True}
        pairs += [(check, status) for status in statuses if possible[status]]
    return pairs


def _paged(rounds: list[Round]) -> Facts:
    older = ".".join(map(str, Place.of(rounds[PAGE_SIZE - 1]))) if len(rounds) > PAGE_SIZE else None
    return {"rounds": rounds[:PAGE_SIZE], "older": older}


def _place(text: str) -> Place | None:
    if not text:
        return None
    match = _PLACE.fullmatch(text)
    if not match or max(int(match[1]), int(match[2])) >= 2**63:
        raise HTTPException(400, "`before` is not a place in this list.")
    return Place(int(match[1]), int(match[2]), match[3], match[4])


def _luck_chart(t: Language, luck: Luck) -> Chart | None:
    if len(luck.net) < 2:
        return None
    layers = [
        Layer("expected", t("chart.expected"), luck.expected_net),
        Layer("line", t("chart.actual"), luck.net),
    ]
    labels = [str(number + 1) for number in range(len(luck.net))]
    return Chart(t("chart.net"), t("chart.net_note"), labels, layers, t.brief)
