"""What the timeline needs besides the rounds themselves."""

from collections.abc import Collection, Container, Iterable, Mapping

from msgspec import Struct

from fairwatch.audit.findings import Finding
from fairwatch.audit.game import Bound, Game
from fairwatch.audit.model import Play, RecordedHash, Round
from fairwatch.audit.signals.state import PlayerKey, PlayerState

KEPT_SLOTS = 16
"""Of the slots that a start passed over, the latest so many are worked out."""


class PassedOver(Struct, array_like=True, frozen=True):
    """What a start in this slot would have captured, by our own record, and its result."""

    slot: int
    slot_hash: bytes
    play: Play


class StartSample(Struct, frozen=True):
    """What is known of how a round's start landed. None stands for "not measured"."""

    delay: int | None = None
    """The age in slots of the start transaction's recent blockhash."""
    durable_nonce: bool | None = None
    failed_attempts: int | None = None
    first_failed_slot: int | None = None
    first_passed_slot: int | None = None
    """Set if the start was late: the slot in which it would usually have landed."""
    passed_over: list[PassedOver] = []


class Records:
    """Knows nothing. The store and the offline audit each add what they have."""

    def players(self, keys: Collection[PlayerKey]) -> Mapping[PlayerKey, PlayerState]:
        return {}

    def blind_spots(self, from_slot: int) -> Iterable[Finding]:
        """At least the standing `info` findings that reach this slot or a later one."""
        return ()

    def rounds_called(self, game: str, ids: Collection[str]) -> Iterable[Round]:
        return ()

    def confirmations(self, game: str) -> set[str]:
        return set()

    def sampled(self, rounds: Collection[Round]) -> Container[tuple[str, str]]:
        """The game and id of those that were chosen to have their start measured."""
        return ()

    def sample(self, game: str, round_id: str) -> StartSample | None:
        """None while the measurement is still to come."""
        return StartSample()

    def passed_over(self, game: str, round_id: str, slots: range) -> list[PassedOver] | None:
        """Oldest first. None while the slots' hashes are still to be recorded."""
        return []


def replay(game: Game, events: list[Bound], hashes: Iterable[RecordedHash]) -> list[PassedOver]:
    return [
        PassedOver(each.slot, each.parent_hash, play)
        for each in sorted(hashes, key=lambda each: each.slot)
        if (play := game.what_if(events, each.parent_hash))
    ]


def can_be_sampled(round_: Round) -> bool:
    """One transaction both commits and captures a slot hash, so only its own age tells a delay."""
    whole = round_.commitment is not None and round_.slot_hash is not None
    return whole and round_.start_slot == round_.slot and round_.start_delay is None
