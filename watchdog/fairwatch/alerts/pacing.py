"""When a destination's next message is due. Pure.

Findings of one status and severity that follow each other closely are an episode. Its first finding
goes at once, as do a limited number of live ones. The rest are gathered for ever longer.
"""

from collections.abc import Sequence

from msgspec import Struct

from fairwatch.store.alert_queue import AlertStatus, Waiting

EPISODE_ENDS_AFTER_SECONDS = 600
WINDOW_SECONDS = (2, 8, 30, 120, 480, 900)
# With more than this awaiting their second reading, a burst is on its way.
FEW_HELD = 10
# A burst that has been silent for this share of its window is over, and is summed up early.
_SILENT_SHARE = 1 / 8
_LEAST_SILENCE_SECONDS = 1


class Limits(Struct, frozen=True):
    spacing_seconds: float
    prompt: int
    """How many live findings of an episode go at once."""
    listed: int
    """How many findings a message gives in full."""


LIMITS = {"webhook": Limits(0.5, 100, 1000), "notify": Limits(1, 5, 3)}


class Outlook(Struct, frozen=True):
    """Whether more findings are to be expected."""

    catching_up: bool = False
    held: int = 0


class Episode(Struct):
    sent_at: float = 0
    summaries: int = 0
    live: int = 0
    live_checks: set[str] = set()


class Pace(Struct):
    sent_at: float = 0
    episodes: dict[str, Episode] = {}

    def next_message(
        self, waiting: Sequence[Waiting], limits: Limits, outlook: Outlook
    ) -> tuple[float, AlertStatus] | None:
        """When it is due, and its status. It then takes along all that waits with that status."""
        times = [
            (self._summary_due(key, group, limits, outlook) or 0, group[0].status)
            for key, group in _grouped(waiting).items()
        ]
        if not times:
            return None
        due_at, status = min(times)
        return max(due_at, self.sent_at + limits.spacing_seconds), status

    def record(self, sent: Sequence[Waiting], limits: Limits, outlook: Outlook, now: float) -> None:
        self.sent_at = now
        for key, group in _grouped(sent).items():
            due_at = self._summary_due(key, group, limits, outlook)
            episode = self.episodes[key] = self._episode(key, group) or Episode()
            episode.sent_at = now
            episode.summaries += due_at is not None and due_at <= now
            episode.live += sum(each.count for each in group if each.live)
            episode.live_checks |= {each.check for each in group if each.live}

    def _episode(self, key: str, group: Sequence[Waiting]) -> Episode | None:
        episode, began = self.episodes.get(key), min(each.oldest for each in group)
        return episode if episode and began - episode.sent_at < EPISODE_ENDS_AFTER_SECONDS else None

    def _summary_due(
        self, key: str, group: Sequence[Waiting], limits: Limits, outlook: Outlook
    ) -> float | None:
        """None if these need not wait for a summary."""
        episode = self._episode(key, group)
        live = [each for each in group if each.live]
        if episode is None or any(each.check not in episode.live_checks for each in live):
            return None
        held = outlook.held if key == "firing critical" else 0
        few = episode.live + sum(each.count for each in live) <= limits.prompt
        if live and few and held <= FEW_HELD:
            return None
        window = WINDOW_SECONDS[min(episode.summaries, len(WINDOW_SECONDS) - 1)]
        if held or outlook.catching_up:
            return episode.sent_at + window
        silence = max(_LEAST_SILENCE_SECONDS, window * _SILENT_SHARE)
        return min(episode.sent_at + window, max(each.newest for each in group) + silence)


def _grouped(waiting: Sequence[Waiting]) -> dict[str, list[Waiting]]:
    groups: dict[str, list[Waiting]] = {}
    for each in waiting:
        groups.setdefault(f"{each.status} {each.severity}", []).append(each)
    return groups
