"""Whether this process's stages are getting anywhere."""

import time

STALLED_AFTER_SECONDS = 60


class Health:
    def __init__(self) -> None:
        # By the monotonic clock, so that a step of the system's clock hides no stall.
        self._beats: dict[str, float | None] = {}
        self._faults: dict[str, str] = {}

    @property
    def progress_at(self) -> dict[str, float]:
        """Unix times by stage, or 0 before its first success. An idle stage reports too."""
        offset = time.time() - time.monotonic()
        return {stage: 0 if at is None else at + offset for stage, at in [*self._beats.items()]}

    def expect(self, stage: str) -> None:
        self._beats.setdefault(stage, None)

    def beat(self, stage: str) -> None:
        self._beats[stage] = time.monotonic()

    def fail(self, part: str, reason: str) -> None:
        """The reason is public."""
        self._faults[part] = reason

    def recover(self, part: str) -> bool:
        return self._faults.pop(part, None) is not None

    def problems(self) -> dict[str, str]:
        stalled_before = time.monotonic() - STALLED_AFTER_SECONDS
        stalled = {
            stage: "starting" if at is None else "stalled"
            for stage, at in [*self._beats.items()]
            if at is None or at < stalled_before
        }
        return stalled | self._faults
