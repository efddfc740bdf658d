"""`init`, `run`, `audit --rpc` and `verify`, on one evening of honest and dishonest play."""

import asyncio
import json
from dataclasses import dataclass, replace

import pytest

from tests.support.service import eventually, fairwatch
from tests.validator.commands import Watchdog, ask
from tests.validator.expectations import (
    CHECK_OF,
    faults_in,
    faults_of,
    findings_of,
    status_of,
    totals_in,
    totals_of,
    verdict_of,
)
from validator.casino import Round
from validator.games import (
    close_mines,
    play_cheat,
    play_crash,
    play_honest_sample,
    play_mines,
    start_mines,
)
from validator.instructions import Cheat, Quirk
from validator.sending import Landed, in_parallel

pytestmark = pytest.mark.validator

HONEST = ["mines", "crash", "self-call", "failed lie"]


@dataclass
class Evening:
    rounds: list[Round]
    """As an observer can know them, so the round whose close was cut from the log is open."""
    named: dict[object, Round]
    cut_close: Landed


@pytest.fixture(scope="module")
def set_up(validator, casino, tmp_path_factory):
    """The folder that `init` wrote, its exit status and its JSON."""
    folder = tmp_path_factory.mktemp("casino")
    signature = play_honest_sample(casino)[0].signature
    return folder, *ask("init", validator, signature, "--out", folder)


@pytest.fixture(scope="module")
def config(set_up):
    return "--config", set_up[0] / "fairwatch.toml"


@pytest.fixture(scope="module")
def watchdog(validator, casino, set_up, config):
    with Watchdog(set_up[0], validator, *config, "--from-slot", casino.first_slot) as running:
        asyncio.run(running.subscribed())
        yield running


@pytest.fixture(scope="module")
def evening(casino, watchdog):
    def failed_lie(player):
        round_ = start_mines(casino, player)
        close_mines(casino, replace(round_, cheat=Cheat.PAYOUT), quirks=Quirk.FAIL)
        close_mines(casino, round_)
        return round_

    scripts = {
        "mines": lambda player: play_mines(casino, player),
        "crash": lambda player: play_crash(casino, player),
        "self-call": lambda player: play_mines(casino, player, quirks=Quirk.SELF_CALL),
        "failed lie": failed_lie,
        "cut": lambda player: start_mines(casino, player),
        **{each: lambda player, each=each: play_cheat(casino, player, each) for each in CHECK_OF},
    }
    played = in_parallel(lambda script: script(casino.new_player()), scripts.values())
    named = dict(zip(scripts, played, strict=True))
    unrecorded = replace(named["cut"], transactions=[*named["cut"].transactions])
    return Evening([*casino.rounds], named, close_mines(casino, unrecorded, quirks=Quirk.FLOOD))


@pytest.fixture(scope="module")
def explanations(validator, config, evening):
    """Asked for together, since the chain forgets a slot's hash after 512 blocks."""
    names = [*HONEST, *CHECK_OF]
    answers = in_parallel(
        lambda name: ask("verify", validator, evening.named[name].signature, *config), names
    )
    return dict(zip(names, answers, strict=True))


def test_init_finds_the_program_and_infers_its_layouts(casino, set_up):
    _, status, printed = set_up
    assert (status, printed["program"]) == (0, str(casino.program.address))
    assert printed["idl"] == "inferred"
    assert printed["sample"]["findings"] == []
    assert printed["sample"]["rounds"].keys() == {"mines", "crash"}


async def test_run_counts_every_round_and_finds_each_fault(evening, watchdog):
    await watchdog.caught_up()
    report = await eventually(
        watchdog.report, lambda each: totals_in(each) == totals_of(evening.rounds)
    )
    assert faults_in(report) == faults_of(evening.rounds)
    cut = [each["signature"] for each in findings_of(report, "logs_truncated")]
    assert cut == [evening.cut_close.signature]
    assert (await watchdog.coverage())["gaps"] == 0


async def test_run_takes_events_from_the_websocket_and_passes_over_the_failure(evening, watchdog):
    await watchdog.caught_up()
    metrics = await watchdog.metrics()
    assert metrics["fairwatch_subscriber_transactions_total", "stream"] > 0
    assert metrics["fairwatch_subscriber_transactions_total", "failed"] == 1


@pytest.mark.parametrize("name", HONEST)
async def test_run_verifies_an_honest_round_with_its_slot_hash(evening, watchdog, name):
    played = evening.named[name]
    await watchdog.caught_up()
    seen = await eventually(
        lambda: watchdog.round(played),
        lambda each: status_of("slot_hash_mismatch", each) != "not_run",
    )
    assert (seen["verdict"], status_of("slot_hash_mismatch", seen)) == ("verified", "passed")
    signatures = [each["signature"] for each in seen["events"]]
    assert signatures == [each.signature for each in played.transactions]
    if played.game == "mines":
        money = seen["play"]["stake"], seen["play"]["payout"]
        assert money == (str(played.stake), str(played.received))
        assert status_of("payment_mismatch", seen) == "passed"


async def test_run_says_how_much_of_a_win_was_sent(evening, watchdog):
    played = evening.named[Cheat.PAYMENT]
    finding = await watchdog.finding("payment_mismatch")
    assert (finding["round"], finding["observed"]) == (played.id, str(played.received))
    assert int(finding["expected"]) // 2 == played.received


def test_audit_counts_every_round_and_finds_each_fault(validator, casino, config, evening):
    status, report = ask("audit", validator, *config, "--from-slot", casino.first_slot)
    assert (status, totals_in(report)) == (1, totals_of(evening.rounds))
    assert faults_in(report) == faults_of(evening.rounds)
    cut = [each["signature"] for each in findings_of(report, "logs_truncated")]
    assert cut == [evening.cut_close.signature]


@pytest.mark.parametrize("name", HONEST)
def test_verify_upholds_an_honest_round_with_its_slot_hash(evening, explanations, name):
    played = evening.named[name]
    status, explained = explanations[name]
    assert (status, explained["round"], explained["verdict"]) == (0, played.id, "verified")
    assert status_of("slot_hash_mismatch", explained) == "passed"


@pytest.mark.parametrize("cheat", CHECK_OF, ids=lambda each: each.name)
def test_verify_names_the_fault(evening, explanations, cheat):
    played = evening.named[cheat]
    status, explained = explanations[cheat]
    assert (status, explained["verdict"]) == (1, verdict_of(played))
    assert faults_in(explained) == faults_of([played])


async def test_evidence_holds_offline_and_on_the_chain(validator, evening, watchdog, tmp_path):
    played = evening.named[Cheat.BOARD]
    await watchdog.caught_up()
    evidence = tmp_path / "evidence.json"
    path = f"/api/v1/rounds/mines/{played.id}/evidence"
    evidence.write_text(json.dumps(await watchdog.json(path)))
    offline = json.loads(fairwatch("verify", evidence, "--json").stdout)
    status, on_chain = ask("verify", validator, evidence)
    assert faults_in(offline) == faults_in(on_chain) == faults_of([played])
    assert (status, on_chain["evidence_discredited"]) == (1, False)
    assert [each["status"] for each in on_chain["on_chain"]] == ["confirmed", "confirmed"]
