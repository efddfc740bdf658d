"""Findings about what could not be read."""

from fairwatch.audit.findings import Finding
from fairwatch.audit.values import Count, English, Hash, Identifier, say
from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import (
    CUT_SHORT,
    INPUTS_UNSEEN,
    NO_LOGS,
    OVERSIZED,
    SELF_CALLS_UNSEEN,
    BlindSpot,
    Event,
)

# A blind spot's reason crosses the bus as a sentence.
_BLIND_SPOTS = {
    CUT_SHORT: say("unreadable.cut_short"),
    NO_LOGS: say("unreadable.no_logs"),
    SELF_CALLS_UNSEEN: say("unreadable.self_calls"),
    INPUTS_UNSEEN: say("unreadable.inputs"),
    OVERSIZED: say("unreadable.oversized"),
}


def undecodable_finding(event: Event, error: UndecodableError) -> Finding:
    return Finding(
        check="event_undecodable",
        subject=f"{event.signature}:{event.position}",
        signature=event.signature,
        slot=event.slot,
    ).saying(
        say("unreadable.cause", cause=English(str(error))),
        observed=say(
            "unreadable.bytes", n=Count(len(event.payload)), beginning=Hash(event.payload[:8].hex())
        ),
    )


def unaudited_finding(name: str) -> Finding:
    detail = say("unreadable.unaudited", name=Identifier(name))
    return Finding(check="event_unaudited", subject=name).saying(detail, observed=Identifier(name))


def blind_spot_id(signature: str) -> str:
    return blind_spot_finding(BlindSpot(signature, 0, CUT_SHORT)).id


def blind_spot_finding(spot: BlindSpot) -> Finding:
    return Finding(
        check="logs_truncated",
        subject=spot.signature,
        signature=spot.signature,
        slot=spot.slot,
        cause=spot.cause,
    ).saying(_BLIND_SPOTS.get(spot.reason) or English(spot.reason))
