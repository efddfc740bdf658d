"""`/check`: judge a visitor's off-chain bet or history, in a process of its own."""

from typing import Literal

from msgspec import Struct

MAX_MIB = 5
MAX_RECORDS = 20_000
MAX_CHAIN_HASHES = 500_000
MAX_SECONDS = 20
CHECKS_A_MINUTE = 120

State = Literal["mismatch", "doubt", "verified", "partial", "derived", "unverifiable", "refused"]


class Failure(Struct):
    severity: str
    message: str
    where: str
    expected: str | None
    observed: str | None
    steps: list[tuple[str, str]] = []


class Answer(Struct):
    """Its sentences are in the visitor's language."""

    state: State
    problem: str | None = None
    outcome: str | None = None
    steps: list[tuple[str, str]] = []
    rounds: dict[str, dict[str, int]] = {}
    failures: list[Failure] = []
    notes: dict[str, list[str]] = {}
    """By the key of their heading."""
    left_out: dict[str, int] = {}
    """How many more there are than are listed, by the same key or under `failures`."""
