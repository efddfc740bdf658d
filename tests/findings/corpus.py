"""Rounds and findings that between them say all that the audit can say."""

from dataclasses import replace
from math import log

from fairwatch.chain import events
from fairwatch.chain.borsh import UndecodableError
from fairwatch.model.coverage import (
    blind_spot_finding,
    overdue_finding,
    range_gap,
    transaction_gap,
    undecodable_finding,
)
from fairwatch.model.rounds import Context, RecordedHash, Round
from fairwatch.service.kafka.recovery import DeadLetter, report_dead_letters
from fairwatch.signals.e_process import Episode, Mark
from fairwatch.signals.episodes import Scope, describe
from fairwatch.store.round_lists import RoundFilter, rounds_page
from fairwatch.verify.stored import explain_round
from tests.engine.scenarios import CANCEL, LOSS, SCENARIOS, SETTLE, START
from tests.engine.test_binding import renamed
from tests.engine.test_gamba import CASES as GAMBA_CASES
from tests.engine.test_gamba import HONEST_BOB
from tests.support import data
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game
from tests.support.rounds import digest, landed, mines_round
from tests.support.stored import store

TIERS = (1000, 2_000_000)
_SIGNALS = ("void_rate", "loss_rate", "board_targeting", "result_bias", "start_timing")
_MINES_FAULTS = {
    "another multiplier": {"multiplier_bps": 2 * SETTLE.multiplier_bps},
    "one mine": {"mines_count": 1},
    "no mines": {"mines_count": 0},
    "an empty board": {"mines_mask": 0},
    "a tile off the board": {"revealed_mask": 2**30},
    "a revealed mine": {"revealed_mask": SETTLE.mines_mask},
    "a win with a bust": {"bust_tile": LOSS.bust_tile},
    "another seed": {"server_seed": digest("another")},
}


def _without(event, *fields):
    return data.casino(
        renamed(**{each: f"no_{each}" for each in fields}),
        mines={"events": {"settle": {"absent": [*event]}}},
    )


def histories():
    """By name: a casino and its transactions."""
    found = {
        name: (data.casino(**each.rules), each.transactions()) for name, each in SCENARIOS.items()
    }
    for name, changes in _MINES_FAULTS.items():
        found[name] = data.casino(), landed(START, replace(SETTLE, **changes))
    for field in ("mines_count", "revealed_mask", "multiplier_bps"):
        found[f"no {field}"] = _without([field], field), landed(START, SETTLE)
    for field in ("payout", "amount"):
        found[f"no {field}"] = _without([], field), landed(START, SETTLE)
    found["no refund"] = _without([], "refund"), landed(START, CANCEL)
    found["no cap"] = _without([], "max_payout"), landed(*mines_round(max_payout=5))
    found["skipped games"] = data.casino(), landed(START, mines_round(nonce=1201)[0])
    for name, (games, _, _) in GAMBA_CASES.items():
        found[f"gamba: {name}"] = gamba_casino(), landed(*games)
    junk = gamba_game(0, next_hash="junk"), gamba_game(1), *HONEST_BOB
    found["gamba: no hash"] = gamba_casino(), landed(*junk)
    for name, rules in {"described": DICE_RULES, "a range": {"range": [1, 100]}}.items():
        bets = dice_bet(0, roll=101), dice_bet(1, overpaid=1)
        found[f"dice: {name}"] = data.casino(dice_idl(), dice=rules), landed(*bets)
    return found


def stored_history(database, casino, transactions):
    """Return the checks of every round, and why any is unverifiable."""
    store(database, transactions, casino)
    with database.read() as session:
        rounds, _ = rounds_page(session, casino.games, RoundFilter(), None, 100)
        explained = [explain_round(session, casino, each.game, each.id) for each in rounds]
    checks = [check for each in explained for check in each.checks]
    return checks, [each.missing for each in explained if each.missing]


def store_other_findings(database):
    """Those that no short history gives."""
    casino = data.casino()
    event = data.reading(landed(START)[0]).events[0]
    bound = casino.bind(event)
    record = Context(recorded=RecordedHash(event.slot, event.slot - 1, digest("true")))
    (judged,) = casino.judge(bound.key, [bound], {bound.key.round_id(): record})
    reasons = events.CUT_SHORT, events.NO_LOGS, events.SELF_CALLS_UNSEEN, "A later reason."
    one_byte = events.Event("sig", 5, None, 0, None, b"\1")
    with database.write() as session:
        report_dead_letters(session, [DeadLetter("topic", 3, 12_345, "it is not JSON")])
        session.findings.report(
            [
                *judged.findings(),
                *_signals(),
                *(
                    blind_spot_finding(events.BlindSpot(f"sig{number}", 5, reason))
                    for number, reason in enumerate(reasons)
                ),
                undecodable_finding(one_byte, UndecodableError("it is shorter than its layout")),
                overdue_finding(Round("crash", "7", "", 7, "sig", 5, None, None, deadline=9005)),
                range_gap(400_000_000, 400_001_000, "HTTP 500"),
                transaction_gap("sig", 5, "the node returned null"),
            ]
        )


def _signals():
    scopes = [Scope("mines", check) for check in _SIGNALS]
    scopes += [Scope("mines", "loss_rate", player="Alice")]
    tiers = "under 1,000", "from 1,000 to under 2,000,000", "of 2,000,000 or more", "under 7"
    scopes += [Scope("mines", "void_rate", tier=tier) for tier in tiers]
    for number, scope in enumerate(scopes):
        odd = number % 2 == 1
        since = Mark(400_000_123, None if odd else 1_790_000_000, (0.0,) * 5, (0.0,) * 5)
        totals = (12_380.0, 1025.0, 61.9, 1000.0, 1.0)
        episode = Episode(1, since, log(10**12.5 if odd else 123_456), 9, 400_009_000, totals)
        yield describe(scope, episode, log(25_000), TIERS, resolved=odd)
