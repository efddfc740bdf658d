"""What an audit must find, going by the operator's own record of what it played."""

from collections import Counter, defaultdict

from validator.instructions import Cheat

CHECK_OF = {
    Cheat.BOARD: "board_mismatch",
    Cheat.PAYOUT: "payout_mismatch",
    Cheat.PAYMENT: "payment_mismatch",
    Cheat.REFUND: "refund_mismatch",
    Cheat.SEED: "commitment_mismatch",
    Cheat.SLOT_HASH: "slot_hash_mismatch",
    Cheat.CRASH_POINT: "crash_point_mismatch",
}


def verdict_of(round_):
    if round_.ending is None:
        return "open"
    if round_.cheat != Cheat.HONEST:
        return "mismatch"
    return "void" if round_.ending == "cancelled" else "verified"


def totals_of(rounds):
    totals = defaultdict(Counter)
    for round_ in rounds:
        totals[round_.game][verdict_of(round_)] += 1
    return totals


def faults_of(rounds):
    return sorted((CHECK_OF[each.cheat], each.game, each.id) for each in rounds if each.cheat)


def totals_in(report):
    return {game: +Counter(verdicts) for game, verdicts in report["rounds"].items()}


def faults_in(report):
    """Every finding that is more than information."""
    alleged = (each for each in report["findings"] if each["severity"] != "info")
    return sorted((each["check"], each["game"] or "", each["round"] or "") for each in alleged)


def findings_of(report, check):
    return [each for each in report["findings"] if each["check"] == check]


def status_of(check, round_json):
    (status,) = (each["status"] for each in round_json["checks"] if each["check"] == check)
    return status
