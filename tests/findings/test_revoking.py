"""Acceptances that are taken back, and acknowledged terms that go on being played."""

import pytest

from fairwatch.errors import FairwatchError
from fairwatch.store.alerts import Outbox
from tests.findings.test_life import PLAYERS, command, findings, kinds, play, terms, waiting
from tests.support.stored import store
from tests.web.sites import website

__all__ = ["findings"]

ACCEPT = "accept", "--term", "mines.edge_bps=200", "--from-slot", 0, "--reason", "Announced"
REVOKE = "revoke", "--by", "<b>ana", "--reason", "It was never announced"


def alerted(database):
    with database.write() as session:
        changes = Outbox(session.connection).take(100)
    return [each.stored.finding.id for each in changes if each.began]


async def test_a_revoked_acceptance_opens_its_finding_and_unseats_its_terms(
    database, database_url, findings
):
    played = play(*[150] * 8, *[200] * 40)
    store(database, played[:56])
    accepted = findings(*ACCEPT)["finding"]
    findings("acknowledge", accepted, "--reason", "Seen")
    alerted(database)
    assert waiting(database, "warning") == 0
    assert findings(*REVOKE, accepted[:8])["revoked"]["by"] == "<b>ana"
    assert (waiting(database, "warning"), alerted(database)) == (1, [accepted])
    assert kinds(findings("list", accepted)["findings"][0])[-1] == "revoked"
    store(database, played[56:])
    assert terms(findings) == [("200 bps", None, "open")] * 2
    with pytest.raises(FairwatchError, match="No such acceptance"):
        findings(*REVOKE, accepted)
    assert "as number 1" in command(database_url, "findings", "list").stdout
    async with website(database_url) as site:
        [listed] = (await site.json("/api/v1/acceptances"))["acceptances"]
        assert listed["revoked"]["reason"] == "It was never announced"
        for path in ("/", "/findings", f"/findings/{accepted}"):
            page = await (await site.request(path)).text()
            assert "Acceptance revoked" in page and "<b>ana" not in page
    assert findings("accept", accepted, "--reason", "Found it")["finding"] == accepted


def test_a_revoked_acceptance_awaits_nothing(database, findings):
    findings(*REVOKE, "--number", findings(*ACCEPT)["number"])
    played = play(*[150] * 4, 200)
    store(database, played, up_to=played[-1]["slot"] + 1000)
    assert terms(findings) == [("200 bps", PLAYERS[0], "open")]
    for wrong in ((), ("--number", 2**70), ("abcd", "--number", 1)):
        with pytest.raises(FairwatchError):
            findings(*REVOKE, *wrong)


def test_acknowledged_terms_alert_again_once_twice_as_many_rounds_have_had_them(database, findings):
    played = play(*[150] * 8, *[200] * 40)
    store(database, played[:56])
    findings("acknowledge", "--check", "terms_changed", "--reason", "Asked the casino")
    [changed] = alerted(database)
    store(database, played[56:-2])
    assert (waiting(database, "warning"), alerted(database)) == (0, [])
    store(database, played[-2:])
    assert (waiting(database, "warning"), alerted(database)) == (1, [changed])
