"""Findings about the program itself, for the service and for an audit of a range alike."""

from fairwatch.audit.findings import Finding
from fairwatch.audit.values import Count, Hash, Identifier, Joined, Slot, Value, say
from fairwatch.chain.program import (
    CLOSE,
    DEPLOY,
    EXTEND,
    SET_AUTHORITY,
    SET_AUTHORITY_CHECKED,
    UPGRADE,
    LoaderCall,
    ProgramState,
)

_MAY_HAVE_CHANGED = say("program.upgraded")


def changes_between(
    before: ProgramState, now: ProgramState, calls: list[LoaderCall]
) -> list[Finding]:
    """Between two readings of the program, with the loader's calls in between."""
    findings = []
    upgrades, handovers = _upgrades(calls), _handovers(calls)
    if now.code_hash != before.code_hash:
        findings.append(_upgraded(now, upgrades, before.code_hash, _MAY_HAVE_CHANGED))
    elif len(upgrades) > 1:
        detail = say("program.redeployed", n=Count(len(upgrades)))
        findings.append(_upgraded(now, upgrades, before.code_hash, detail))
    if now.authority != before.authority or len(handovers) > 1:
        slot = handovers[-1].slot if handovers else now.read_at_slot
        undone = say("program.changed_back") if now.authority == before.authority else None
        findings.append(_handed_over(slot, handovers, before.authority, now.authority, undone))
    return findings


def changes_within(
    slots: range, now: ProgramState, calls: list[LoaderCall], *, played_before: bool
) -> list[Finding]:
    """In slots that passed before we first read the program, so its earlier code is unknown.

    `played_before` says that the range holds a round from before the last deployment.
    """
    findings = []
    upgrades = _upgrades(calls)
    explained = any(
        each.tag in (DEPLOY, EXTEND) for each in calls if each.slot == now.deployed_slot
    )
    if upgrades or (now.deployed_slot in slots and played_before and not explained):
        slot = upgrades[-1].slot if upgrades else now.deployed_slot
        detail = Joined((say("program.in_range", slot=Slot(slot)), _MAY_HAVE_CHANGED))
        findings.append(_upgraded(now, upgrades, None, detail))
    for call in _handovers(calls):
        old, new, *_ = *call.accounts[1:], None, None
        findings.append(_handed_over(call.slot, [call], old, new, None))
    return findings


def closed(calls: list[LoaderCall]) -> Finding:
    closing = next((each for each in calls if each.tag == CLOSE), None)
    return Finding(
        check="program_closed",
        signature=closing.signature if closing else None,
        slot=closing.slot if closing else None,
    ).saying(say("program.closed"))


def _upgrades(calls: list[LoaderCall]) -> list[LoaderCall]:
    return [each for each in calls if each.tag == UPGRADE]


def _handovers(calls: list[LoaderCall]) -> list[LoaderCall]:
    # The accounts are the code, the old authority and the new one.
    return [
        each
        for each in calls
        if each.tag in (SET_AUTHORITY, SET_AUTHORITY_CHECKED)
        and each.accounts[2:3] != each.accounts[1:2]
    ]


def _upgraded(
    now: ProgramState, upgrades: list[LoaderCall], old_hash: str | None, detail: Value
) -> Finding:
    return Finding(
        check="program_upgraded",
        subject=f"{now.deployed_slot} {now.code_hash}",
        signature=upgrades[-1].signature if upgrades else None,
        slot=upgrades[-1].slot if upgrades else now.deployed_slot,
    ).saying(detail, expected=Hash(old_hash) if old_hash else None, observed=Hash(now.code_hash))


def _handed_over(
    slot: int, handovers: list[LoaderCall], old: str | None, new: str | None, detail: Value | None
) -> Finding:
    return Finding(
        check="authority_changed",
        subject=f"{slot} {new}",
        signature=handovers[-1].signature if handovers else None,
        slot=slot,
    ).saying(detail, expected=_authority(old), observed=_authority(new))


def _authority(address: str | None) -> Value:
    return Identifier(address) if address else say("program.no_authority")
