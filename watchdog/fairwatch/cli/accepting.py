"""The work of `fairwatch findings accept`."""

import json
import re
import time

from fairwatch.cli.records import (
    author,
    current_database,
    finding_called,
    public_reason,
    utc,
    write_patiently,
)
from fairwatch.config.settings import Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.acceptance import Acceptance, Announced, announceable
from fairwatch.service.monitor import STAGE
from fairwatch.store.database import Session
from fairwatch.store.finding_history import acceptance_json
from fairwatch.store.findings import StoredFinding
from fairwatch.text.wording import visible


def announced_by_flags(
    settings: Settings,
    finding_id: str | None,
    term: str | None,
    code_hash: str | None,
    *,
    upgrade: bool,
) -> Announced | str:
    """The change, or the id of the finding that reports it."""
    if [finding_id is not None, term is not None, upgrade or code_hash is not None].count(
        True
    ) != 1:
        raise FairwatchError("Give one of: a finding's id, --term GAME.TERM=N, or --upgrade.")
    if finding_id is not None:
        return finding_id
    if term is None:
        if code_hash is not None and not re.fullmatch("[0-9a-fA-F]{64}", code_hash):
            raise FairwatchError("--code-hash must be a SHA-256, as 64 hex digits.")
        return Announced("program_upgraded", code_hash and code_hash.lower())
    known = {
        f"{game.name}.{each.name}": (game.name, each.name)
        for game in settings.rules().games()
        for each in game.terms
    }
    name, _, value = term.partition("=")
    if name not in known or not re.fullmatch("[0-9]{1,20}", value):
        raise FairwatchError(
            "--term must be a name, `=` and a whole number. "
            f"This casino's rounds declare: {', '.join(known) or 'no terms'}."
        )
    return Announced("terms_changed", str(int(value)), *known[name])


def accept_change(
    settings: Settings,
    change: Announced | str,
    from_slot: int | None,
    by: str | None,
    reason: str | None,
    *,
    as_json: bool,
) -> None:
    signed = time.time(), author(by), public_reason(reason)

    def write(session: Session) -> Acceptance:
        # The monitor may be raising the very finding.
        session.lock(STAGE)
        session.lock("program")
        if isinstance(change, str):
            stored = finding_called(session, change)
            slot = (stored.finding.slot or 0) if from_slot is None else from_slot
            acceptance = Acceptance(_change_in(stored, slot), slot, *signed)
            candidates = [stored]
        elif from_slot is None:
            raise FairwatchError("Give the slot that the casino announced, with --from-slot N.")
        else:
            acceptance = Acceptance(change, from_slot, *signed)
            candidates = session.findings.page(statuses=["open"], check_name=change.check)
        session.findings.accept(acceptance, [each.finding for each in candidates])
        return session.findings.acceptances.newest_first()[0]

    with current_database(settings) as database:
        accepted = write_patiently(database, write)
    print(
        json.dumps(acceptance_json(accepted), indent=2)
        if as_json
        else describe_acceptance(accepted)
    )


def _change_in(stored: StoredFinding, from_slot: int) -> Announced:
    finding = stored.finding
    if (change := announceable(finding)) is None:
        raise FairwatchError(
            f"No announcement explains this {finding.check}. Only new terms for everyone, an "
            "upgrade or a new authority can be accepted. Use `fairwatch findings acknowledge`."
        )
    if stored.status != "open":
        raise FairwatchError(f"{finding.id} is {stored.status} already.")
    if (finding.slot or 0) < from_slot:
        raise FairwatchError(
            f"The change came in slot {finding.slot}, before slot {from_slot}, so accepting it "
            "from there does not cover it. Use `fairwatch findings acknowledge`."
        )
    return change


def describe_acceptance(acceptance: Acceptance) -> str:
    change = acceptance.change
    what = {
        "terms_changed": f"{change.game}.{change.term} = {change.value}",
        "program_upgraded": f"an upgrade to {change.value or 'any code'}",
        "authority_changed": f"the upgrade authority {change.value}",
    }[change.check]
    outcome = (
        f"It resolves the finding {acceptance.finding}."
        if acceptance.finding
        else "No open finding reports that change yet. The first that does will be resolved."
    )
    signed = visible(f"{utc(acceptance.at)}  by {acceptance.by}: {acceptance.reason}")
    return f"Accepted {what} from slot {acceptance.from_slot}.\n  {signed}\n  {outcome}"
