"""The short version of `python -m benchmarks.kafka_failures`: every failure in one run."""

import pytest

from scripts.servers import Kafka, Postgres
from tests.support.fleet import FAILURES, cheating_history, embedded_outcome, outcome, running_fleet


@pytest.mark.timeout(480)
async def test_a_fleet_that_suffers_every_failure_ends_as_the_embedded_run(tmp_path, private):
    history, planted = cheating_history(3000, pieces=12, players=60)
    with private(Kafka) as kafka, private(Postgres) as postgres:
        expected = await embedded_outcome(tmp_path, history)
        found = {
            (each["check"], each["game"], each["round"]) for each in expected["findings"].values()
        }
        assert len(planted) > 50 and found >= {*planted}
        async with running_fleet(tmp_path, kafka, postgres, history) as fleet:
            for failure in FAILURES:
                assert fleet.feeder.left
                await failure(fleet)
            await fleet.feeder.finish()
            assert outcome(fleet.url) == expected
            await fleet.replay_from_zero()
            assert outcome(fleet.url) == expected
