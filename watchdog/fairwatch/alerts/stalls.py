"""Whether the audit keeps up with the chain, has stalled, or is somewhere between. Pure."""

from typing import Literal, Self

from msgspec import Struct

Cause = Literal["chain_unseen", "audit_behind", "database"]

STALL = "stall"
"""The name under which the current one is stored."""

_CHAIN_FRESH_SECONDS = 30
_MESSAGES: dict[Cause, str] = {
    "chain_unseen": "We cannot see the chain move: our RPC endpoints are down or stuck, our "
    "subscriber is not running, or the cluster has halted.",
    "audit_behind": "We see the chain move, but our audit is behind it and is not catching up.",
    "database": "We cannot write to our database: it is unreachable, locked or full.",
}


class Stall(Struct, frozen=True):
    """A failure of ours. It is no finding, and is never stored or counted as one."""

    cause: Cause
    since: int
    message: str

    @classmethod
    def of(cls, cause: Cause, since: float) -> Self:
        return cls(cause, int(since), _MESSAGES[cause])


class Position(Struct, frozen=True):
    chain_seen_at: float
    """0 if it never was."""
    lag_slots: int
    backfill: tuple[int, int] | None = None
    """The size of the backlog, if that is what the audit waits for."""


class StallDetector:
    def __init__(self, patience_seconds: float, max_lag_slots: int, now: float) -> None:
        self._patience = patience_seconds
        self._max_lag = max_lag_slots
        # What was stale before we began to look is no stall yet: a restart is given its chance.
        self._began = self._progress_at = now
        self._best: Position | None = None

    def keeps_up(self, position: Position, now: float) -> bool:
        fresh = now - position.chain_seen_at <= min(self._patience, _CHAIN_FRESH_SECONDS)
        return fresh and position.lag_slots <= self._max_lag

    def observe(self, position: Position, now: float) -> Stall | None:
        best = self._best
        if (
            best is None
            or position.lag_slots <= self._max_lag
            or position.lag_slots < best.lag_slots
            # A backfill works from the newest slot down, so the lag grows until it is done.
            or position.backfill not in (None, best.backfill)
        ):
            self._best, self._progress_at = position, now
        if now - max(position.chain_seen_at, self._began) > self._patience:
            return Stall.of("chain_unseen", position.chain_seen_at or self._began)
        if now - self._progress_at > self._patience:
            return Stall.of("audit_behind", self._progress_at)
        return None
