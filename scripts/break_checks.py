"""Break each check in turn, in a copy of the source, and confirm that a test notices.

A check is broken where findings are made: whatever it would report is dropped, and a round's
failure of it counts as a pass. The guards against false findings are broken by small edits.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parent.parent
RULES = [
    "tests/engine/test_scenarios.py",
    "tests/engine/test_binding.py",
    "tests/engine/test_dice.py",
    "tests/engine/test_gamba.py",
    "tests/engine/test_properties.py",
]
CHAIN = ["tests/chain/test_attribution.py"]
MONITOR = ["tests/service/test_monitor.py"]
FAILURES = ["tests/service/test_indexer_failures.py"]
SIGNALS = ["tests/signals/test_timeline.py", "tests/signals/test_end_to_end.py"]
BANK = ["tests/ledger/test_bank.py"]
SCENES = "tests/adversary/test_scenes.py"

ON_THE_SHEET = (
    "commitment_mismatch entropy_mismatch terms_mismatch board_mismatch crash_point_mismatch "
    "result_mismatch outcome_mismatch multiplier_mismatch payout_mismatch refund_mismatch "
    "order_violation double_close seed_reuse_consecutive seed_reuse slot_hash_mismatch "
    "rule_unconfirmed"
)
STATISTICAL = {
    **dict.fromkeys(
        ["void_rate", "loss_rate", "board_targeting", "result_bias", "start_timing"], SIGNALS
    ),
    "return_shortfall": [SCENES, "-k", "played-on"],
    "lucky_player": [SCENES, "-k", "insider"],
    "unaudited_activity": [SCENES, "-k", "cut-logs"],
}

# The name, the file, the text to replace, its replacement, and the tests that should notice.
BREAKS = [
    (
        "payment_mismatch",
        "ledger/checks.py",
        "receipt.paid >= due, *amounts",
        "True, *amounts",
        ["tests/ledger/test_check.py"],
    ),
    *(
        (
            check,
            "ledger/reserves.py",
            "if finding:",
            f"if finding and finding.check != {check!r}:",
            BANK,
        )
        for check in ("bank_short", "unexplained_outflow")
    ),
    *(
        (check, "model/sheet.py", "if not holds:", f"if not holds and name != {check!r}:", RULES)
        for check in ON_THE_SHEET.split()
    ),
    *(
        (
            check,
            "signals/scoring.py",
            "if test.episode and",
            f"if scope.check != {check!r} and test.episode and",
            tests,
        )
        for check, tests in STATISTICAL.items()
    ),
    (
        "entropy_predictable",
        "casinos/ore/__init__.py",
        "reset.slot_hash != fallback or skipped",
        "True",
        ["tests/engine/test_ore.py"],
    ),
    (
        "terms_changed",
        "signals/terms.py",
        "if changed:",
        "if False:",
        [SCENES, "-k", "terms_for_everyone"],
    ),
    (
        "program_closed",
        "service/monitor/program_watch.py",
        "[closed(await loader_calls(rpc, address, since, MAX_SLOT))]",
        "[]",
        ["tests/service/test_untrusted_node.py", "-k", "closed_program and not postgresql"],
    ),
    (
        "event_unaudited",
        "engine/core.py",
        "rest.findings.append(unaudited_finding(layout.name))",
        "pass",
        ["tests/engine/test_blindness.py"],
    ),
    ("round_overdue", "service/monitor/__init__.py", "if due and", "if False and", MONITOR),
    (
        "program_upgraded",
        "rpc/program.py",
        "now.code_hash != before.code_hash",
        "False",
        MONITOR,
    ),
    (
        "authority_changed",
        "rpc/program.py",
        "now.authority != before.authority or",
        "False and",
        MONITOR,
    ),
    ("logs_truncated", "chain/events.py", "return CUT_SHORT", "return None", CHAIN),
    (
        "event_undecodable",
        "engine/core.py",
        "rest.findings.append(undecodable_finding(event, error, has_idl=has_idl))",
        "del error",
        RULES,
    ),
    (
        "coverage_gap, of a counter",
        "engine/core.py",
        "if previous and",
        "if False and",
        RULES,
    ),
    (
        "coverage_gap, of a transaction",
        "service/subscriber/fetcher.py",
        "and retry.gap_since",
        "and False",
        [*FAILURES, "-k", "gap and not postgresql"],
    ),
    (
        "the top of the call stack",
        "chain/logs.py",
        "payloads if stack[-1] == program else",
        "payloads if True else",
        CHAIN,
    ),
    ("nothing after the marker", "chain/logs.py", "elif line == TRUNCATED", "elif False", CHAIN),
    ("the emit_cpi tag", "chain/events.py", "data.startswith(EMIT_CPI_TAG) and ", "", CHAIN),
    (
        "the event authority",
        "chain/events.py",
        " or call.accounts[:1] != [event_authority(program)]",
        "",
        CHAIN,
    ),
    (
        "the caller of a self-call",
        "chain/events.py",
        " and call.caller in (program, None)",
        "",
        CHAIN,
    ),
    (
        "failed transactions",
        "chain/events.py",
        "if meta and meta.err is not None:",
        "if False:",
        RULES,
    ),
    (
        "a notification's slot",
        "rpc/stream.py",
        "(value.signature, notification.context.slot), hint",
        "(value.signature, notification.context.slot + 1), hint",
        [*FAILURES, "-k", "simulation"],
    ),
    (
        "blindness before overdue",
        "engine/core.py",
        " and readable and not excused",
        " and readable",
        MONITOR,
    ),
    (
        "the second reading",
        "service/monitor/rereading.py",
        "if stored == read:",
        "if True:",
        [*MONITOR, "-k", "second_endpoint"],
    ),
]


def is_noticed(file, old, new, tests):
    with TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "watchdog", folder, dirs_exist_ok=True)
        path = Path(folder, "fairwatch", file)
        source = path.read_text()
        if old not in source:
            sys.exit(f"{file} no longer holds {old!r}. Bring this script up to date.")
        path.write_text(source.replace(old, new))
        command = [sys.executable, "-m", "pytest", "-qx", "-k", "not postgresql", *tests]
        environment = {**os.environ, "PYTHONPATH": folder}
        return (
            subprocess.run(command, cwd=ROOT, env=environment, capture_output=True).returncode == 1
        )


def main():
    unnoticed = 0
    for name, *change in BREAKS:
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        noticed = is_noticed(*change)
        unnoticed += not noticed
        print(f"{'noticed  ' if noticed else 'UNNOTICED'}  {name}", flush=True)
    sys.exit(unnoticed > 0)


if __name__ == "__main__":
    main()
