"""Which entry of the runbook a message leads to: that of the matching Prometheus alert."""

from fairwatch.audit.findings import CRITICAL_CHECKS

_SUBJECTS = {
    "Mismatch": CRITICAL_CHECKS,
    "SeedReuse": ["seed_reuse"],
    "SeedReuseConsecutive": ["seed_reuse_consecutive"],
    "VoidRate": ["void_rate"],
    "StartTiming": ["start_timing"],
    "StatisticalSignal": [
        "loss_rate",
        "board_targeting",
        "result_bias",
        "return_shortfall",
        "lucky_player",
    ],
    "ProgramChanged": ["program_upgraded", "authority_changed", "program_closed"],
    "TermsChanged": ["terms_changed"],
    "EntropyPredictable": ["entropy_predictable"],
    "UnauditedActivity": ["unaudited_activity"],
    "RoundOverdue": ["round_overdue"],
    "RuleUnconfirmed": ["rule_unconfirmed"],
    "CoverageGap": ["coverage_gap"],
    "EventUndecodable": ["event_undecodable", "event_unaudited"],
    "LogsTruncated": ["logs_truncated"],
    "ChainNotSeen": ["chain_unseen"],
    "AuditStalled": ["audit_behind"],
    "StoreUnreachable": ["database"],
}
ENTRY_OF = {each: f"Fairwatch{entry}" for entry, subjects in _SUBJECTS.items() for each in subjects}
"""By check, or by the cause of a stall."""


def entry_url(runbook_url: str, subject: str) -> str:
    return f"{runbook_url}#{ENTRY_OF.get(subject, 'dealing-with-findings').lower()}"
