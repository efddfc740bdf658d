"""Tell which of the events that we cannot read close no round, and may be ignored."""

from collections import defaultdict
from collections.abc import Sequence

from fairwatch.audit.model import Round
from fairwatch.chain.events import Event
from fairwatch.chain.keys import from_base58
from fairwatch.onboarding.inference.votes import FEWEST_OF_A_KIND, QUORUM
from fairwatch.onboarding.proposal import Proposal

_DISCRIMINATOR_BYTES = 8
_FEWEST_ANONYMOUS = 10
_MAX_REPORTED = 5


def add_ignored_events(proposal: Proposal, events: Sequence[Event]) -> None:
    profile = proposal.profile
    ignored = [*profile.rules.ignored_events]
    already = tuple(map(bytes.fromhex, ignored))
    kinds: defaultdict[bytes, list[Event]] = defaultdict(list)
    for event in events:
        if not (proposal.idl.match(event.payload) or event.payload.startswith(already)):
            kinds[event.payload[:_DISCRIMINATOR_BYTES]].append(event)
    rounds = proposal.trial(events).rounds
    doubtful = []
    for discriminator, kind in sorted(kinds.items(), key=lambda each: -len(each[1])):
        name = profile.name_of(discriminator)
        label = f"{name or discriminator.hex()} ({len(kind)} seen)"
        if name == "DiceBetSettled":
            proposal.warnings.append(f"Dice is not audited: {label} has no known layout.")
        elif name or proposal.mines_unread or not _closes_nothing(discriminator, kind, rounds):
            doubtful.append(label)
            continue
        else:
            proposal.established.append(f"The event {label} closes no round, so it is ignored.")
        ignored.append(discriminator.hex())
        proposal.rules["ignored_events"] = ignored
    if doubtful:
        more = f" and {len(doubtful) - _MAX_REPORTED} more" if doubtful[_MAX_REPORTED:] else ""
        proposal.warnings.append(
            f"These events will be reported as event_undecodable: "
            f"{', '.join(doubtful[:_MAX_REPORTED])}{more}."
        )


def _closes_nothing(discriminator: bytes, events: list[Event], rounds: Sequence[Round]) -> bool:
    """An event that closed rounds would leave as many of them open in our audit."""
    if len(discriminator) < _DISCRIMINATOR_BYTES:
        return False
    began: dict[bytes, int] = {}
    open_since: dict[bytes, int] = {}
    for round_ in sorted((each for each in rounds if each.player), key=lambda each: -each.slot):
        player = from_base58(round_.player)
        began[player] = round_.slot
        if round_.verdict == "open":
            open_since[player] = round_.slot

    def names(event: Event, since: dict[bytes, int]) -> bool:
        return any(slot <= event.slot and player in event.payload for player, slot in since.items())

    if about_players := [each for each in events if names(each, began)]:
        harmless = sum(not names(each, open_since) for each in about_players)
        if harmless >= max(FEWEST_OF_A_KIND, QUORUM * len(about_players)):
            return True
    unclosed = sum(each.verdict == "open" for each in rounds)
    return len(events) >= _FEWEST_ANONYMOUS and unclosed <= (1 - QUORUM) * len(events) < len(rounds)
