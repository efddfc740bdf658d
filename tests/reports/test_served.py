"""Reports on the dashboard, and assurance in the API and the metrics."""

import asyncio
import threading

import pytest

from fairwatch.web.metrics import StoreMetrics
from fairwatch.web.reports import maker, routes
from tests.reports.support import DAY, MARCH_1, agreed, of_files, timed
from tests.support.data import casino
from tests.support.rounds import fair_round, landed
from tests.support.stored import store
from tests.web.sites import website


@pytest.fixture
def history(sqlite_database):
    played = landed(*(event for nonce in range(120) for event in fair_round(nonce=nonce)))
    played = timed(played, (MARCH_1 + n // 30 * DAY for n in range(len(played))))
    store(sqlite_database, played)
    return played


async def test_days_and_months_are_offered(history, sqlite_url, monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE_SECONDS", 60)
    async with website(sqlite_url) as site:
        index = await (await site.request("/reports")).text()
        assert all(f'"/reports/{each}"' in index for each in ("2026-03", "2026-03-08"))
        day = await site.json("/reports/2026-03-02.json")
        assert agreed(day) == agreed(of_files(history, None, "2026-03-02", "2026-03-02"))
        month = await (await site.request("/reports/2026-03?lang=es")).text()
        assert "Informe de auditoría" in month
        assert of_files(history)["digest"] in month
        for wrong in ("2026-04", "2026-02-30", "2026-03.exe", "0000-00", "x"):
            assert await site.status(f"/reports/{wrong}") == 404


async def test_the_api_and_the_metrics_bound_what_a_report_does(
    history, sqlite_url, sqlite_database
):
    expected = {(e["game"], e["check"]): e["at_most"] for e in of_files(history)["assurance"]}
    async with website(sqlite_url) as site:
        listed = (await site.json("/api/v1/summary"))["assurance"]
    assert {(e["game"], e["check"]): e["at_most"] for e in listed} == pytest.approx(
        expected, abs=1e-4
    )
    families = {each.name: each for each in StoreMetrics(sqlite_database, casino()).collect()}
    gauge = families["fairwatch_assurance_at_most_ratio"].samples
    metrics = {(each.labels["game"], each.labels["check"]): each.value for each in gauge}
    assert 0 < metrics["mines", "loss_rate"] < 0.3
    assert metrics["crash", "result_bias"] == 1


async def test_a_crowd_gets_one_slow_worker_and_stalls_nothing(history, sqlite_url, monkeypatch):
    release, begun, make = threading.Event(), [], maker.ReportMaker._bodies

    def slow(self, label, job):
        begun.append(label)
        release.wait(60)
        return make(self, label, job)

    monkeypatch.setattr(maker.ReportMaker, "_bodies", slow)
    monkeypatch.setattr(routes, "PATIENCE_SECONDS", 0)
    async with website(sqlite_url) as site:
        try:
            days = [await site.status(f"/reports/2026-03-0{day}") for day in range(1, 7)]
            again = await asyncio.gather(*(site.status("/reports/2026-03-01") for _ in range(20)))
            assert (days, {*again}) == ([202] * 4 + [503] * 2, {202})
            assert (await site.status("/api/v1/summary"), begun) == (200, ["2026-03-01"])
        finally:
            release.set()
        monkeypatch.setattr(routes, "PATIENCE_SECONDS", 60)
        assert [await site.status("/reports/2026-03-04") for _ in range(2)] == [200, 200]
        assert len(begun) == 4
