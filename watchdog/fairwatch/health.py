"""Whether this process's stages are getting anywhere."""

import time

STALLED_AFTER_SECONDS = 60


class Health:
    def __init__(self) -> None:
        self.progress_at: dict[str, float] = {}
        """By stage; 0 until its first success. A stage with nothing to do reports too."""
        self._faults: dict[str, str] = {}

    def expect(self, stage: str) -> None:
        self.progress_at.setdefault(stage, 0)

    def beat(self, stage: str) -> None:
        self.progress_at[stage] = time.time()

    def fail(self, part: str, reason: str) -> None:
        """The reason is public."""
        self._faults[part] = reason

    def recover(self, part: str) -> bool:
        return self._faults.pop(part, None) is not None

    def problems(self) -> dict[str, str]:
        stalled_before = time.time() - STALLED_AFTER_SECONDS
        stalled = {
            stage: "stalled" if at else "starting"
            for stage, at in [*self.progress_at.items()]
            if at < stalled_before
        }
        return stalled | self._faults
