"""Values that come from another instruction: a setting, and the number of the current round."""

import json
from hashlib import sha256
from pathlib import Path
from random import Random
from struct import pack

import pytest

from fairwatch.chain.events import Reading
from fairwatch.engine.core import Engine
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.storage import MemoryStorage
from fairwatch.errors import FairwatchError
from fairwatch.model.coverage import range_gap
from fairwatch.service.monitor.reaudit import reaudit
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from tests.described.programs import Ledger, key
from tests.support.data import parsed, shared
from tests.support.service import fairwatch
from tests.support.stored import store, stored_report

GAMES = Path(__file__).parent / "games"


def raffles(count=24, short=(17,)):
    """Each takes four transactions, and before every eighth the edge rises."""
    ledger = Ledger(GAMES / "raffle.toml")
    for number in range(count):
        edge, seed, stakes = 100 + 100 * (number // 8), key(number), (10**6 + number, 10**7)
        if number % 8 == 0:
            ledger.slot += 10_000
            ledger.send("set_edge", pack("<H", edge))
        ledger.send("begin", pack("<Q", number) + sha256(seed).digest())
        for stake in stakes:
            ledger.send("buy", pack("<Q", stake))
        prize = sum(stakes) * (10_000 - edge) // 10_000 - (number in short)
        ledger.send("draw", seed + pack("<BQ", seed[0] % 2, prize))
    return ledger


def events_of(ledger, transactions):
    return [
        e for each in transactions for e in ledger.casino.reader.transaction(parsed(each)).events
    ]


def audit(ledger, *gaps):
    offline = OfflineAudit(ledger.casino)
    for gap in gaps:
        offline.notice(gap)
    offline.add(Reading(events_of(ledger, ledger.transactions)))
    return offline, offline.close(complete=True).findings


def others(rounds):
    return {each.id: each.verdict for each in rounds if each.verdict != "verified"}


def test_each_round_has_its_own_bets_and_the_edge_of_its_time():
    offline, findings = audit(raffles())
    assert (len([*offline.rounds()]), others(offline.rounds())) == (24, {"17": "mismatch"})
    assert [each.check for each in findings] == ["payout_mismatch"]


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_arrival_gives_the_same_rounds(seed):
    ledger, storage = raffles(), MemoryStorage()
    events, engine = events_of(ledger, ledger.transactions), Engine(ledger.casino, storage)
    Random(seed).shuffle(events)
    for event in events:
        engine.add([event])
    offline, findings = audit(ledger)
    assert {e.round.id: (e.round, e.events) for e in storage.rounds.values()} == {
        e.round.id: (e.round, e.events) for e in offline.stored_rounds()
    }
    assert [*storage.findings] == [each.id for each in findings]


def test_late_arrivals_are_stored_and_the_evidence_carries_the_setting(database):
    ledger = raffles()
    arriving = Random(1).sample(ledger.transactions, len(ledger.transactions))
    report = store(database, arriving, ledger.casino, batch_size=16)
    assert [(e["check"], e["round"]) for e in report["findings"]] == [("payout_mismatch", "17")]
    reaudit(database, ledger.casino, lambda _: None)
    assert stored_report(database, ledger.casino)["rounds"] == report["rounds"]
    for number, verdict in (("17", "mismatch"), ("15", "verified")):
        with database.read() as session:
            file = gather_evidence(session, ledger.casino, session.rounds.get("raffle", number))
        rederived, faults = rederive_evidence(file, ledger.casino)
        assert (rederived.round.verdict, faults) == (verdict, [])


def test_a_setting_in_the_slot_of_a_start_counts_only_if_the_order_is_known():
    ledger = raffles(short=())
    setting, start = ledger.transactions[33:35]
    setting["slot"] = start["slot"]
    offline, findings = audit(ledger)
    assert (others(offline.rounds()), findings) == ({"8": "unverifiable"}, [])
    setting["transactionIndex"], start["transactionIndex"] = 1, 2
    assert others(audit(ledger)[0].rounds()) == {}


def test_a_bet_that_either_round_may_hold_accuses_neither():
    ledger = raffles(short=())
    start, bet = ledger.transactions[38:40]
    start["slot"] = bet["slot"]
    findings = audit(ledger)[1]
    assert "coverage_gap" in [each.check for each in findings]
    assert "critical" not in [each.severity for each in findings]


def test_after_a_gap_that_may_hide_a_setting_nothing_is_proved_by_the_old_one():
    ledger = raffles(18, short=())
    slot = ledger.transactions.pop(66)["slot"]
    assert others(audit(ledger)[0].rounds()) == {"16": "mismatch", "17": "mismatch"}
    offline = audit(ledger, range_gap(slot, slot))[0]
    assert others(offline.rounds()) == {"16": "unverifiable", "17": "unverifiable"}


@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [
        ('round = "number"', 'round = "latest.begin.number + 1"', "none from a carried"),
        ("latest.begin.number", "latest.begin.number + next.begin.number", "only one"),
        ("latest.begin.number", "latest.draw.prize", "no field draw"),
        ('"setting"', '"setting"\nround = "1"', "serves every round"),
        ("less =", "len =", "function len already"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, remedy):
    (path := tmp_path / "game.toml").write_text(
        (GAMES / "raffle.toml").read_text().replace(old, new)
    )
    with pytest.raises(FairwatchError, match=remedy):
        Ledger(path)


def test_try_counts_the_settings_and_shows_the_one_that_a_round_read(tmp_path):
    (path := tmp_path / "saved.jsonl").write_text(
        "\n".join(map(json.dumps, raffles().transactions))
    )
    arguments = ["try", str(GAMES / "raffle.toml"), str(path), "--round", "9", "--json"]
    trial = json.loads(fairwatch(*arguments).stdout)
    assert trial["moments"] == {"begin": 24, "tickets": 48, "draw": 24, "terms": 3}
    assert trial["examples"][0]["moments"][0]["fields"] == {"edge_bps": "200"}


def recorded(description, folder):
    path = shared("programs", folder, "transactions.jsonl")
    ledger = Ledger(GAMES / f"{description}.toml")
    ledger.transactions = [*map(json.loads, path.read_text().splitlines())]
    Random(0).shuffle(ledger.transactions)
    return audit(ledger)


def test_every_recorded_flip_follows_from_its_derived_address():
    offline, findings = recorded("pda_flip", "pda_flip")
    assert [(e.broken, e.close_slot is None) for e in offline.rounds()] == [((), False)] * 400
    assert "face" in offline.confirmed_rules("pda_flip")
    assert "critical" not in [each.severity for each in findings]


def test_the_recorded_bets_and_claims_find_their_unanswered_spins():
    offline, findings = recorded("wheel", "roulette_unanswered")
    rounds = [offline.explain("wheel", each.id) for each in offline.rounds()]
    assert [each.round.verdict for each in rounds] == ["open"] * 100
    tickets = [
        [{e.data.fields["ticket"] for e in each.own_events if e.kind == kind} for each in rounds]
        for kind in ("bets", "claims")
    ]
    assert [sum(map(len, each)) for each in tickets] == [140, 96]
    assert all(claimed <= bought for bought, claimed in zip(*tickets, strict=True))
    # The recording ends within 240 slots of its last two spins.
    assert [each.check for each in findings].count("round_overdue") == 98
