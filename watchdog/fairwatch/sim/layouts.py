"""The IDL with which the simulated casino is watched."""

from fairwatch.sim.chain import Json
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.wire import MINES_NAMES


def idl_for(conduct: Conduct, usual: Json) -> Json:
    """Add the renamed events to the usual IDL, and take out what `init` could not have inferred."""

    def inferred(field: Json) -> Json:
        unknown = field["name"] in conduct.not_inferred
        return field | {"name": f"unknown_{field['name']}"} if unknown else field

    events = [
        event | {"fields": [*map(inferred, event["fields"])]}
        for event in usual["events"]
        if event["name"] not in conduct.not_inferred
    ]
    if conduct.renamed:
        mines = [event for event in events if event["name"] in MINES_NAMES.values()]
        events += [event | {"name": event["name"] + "V2"} for event in mines]
    return usual | {"events": events}
