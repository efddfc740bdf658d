"""Audit bets placed at off-chain casinos. The names below are public; the submodules are not."""

from fairwatch.bets.derivation import Derivation, derive
from fairwatch.bets.history import audit_files, audit_records
from fairwatch.bets.model import SCHEMES
from fairwatch.bets.report import Finding, Report, Returns

__all__ = [
    "SCHEMES",
    "Derivation",
    "Finding",
    "Report",
    "Returns",
    "audit_files",
    "audit_records",
    "derive",
]
