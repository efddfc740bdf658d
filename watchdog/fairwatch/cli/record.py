"""The public record: the name and the reason that go on it, and its entries in words."""

import getpass

from fairwatch.cli.terminal import describe_finding
from fairwatch.errors import FairwatchError
from fairwatch.model.acceptance import Acceptance
from fairwatch.store.finding_history import Entry, SettingChange
from fairwatch.store.findings import StoredFinding
from fairwatch.text.plain import utc_time
from fairwatch.text.wording import visible

LONGEST_NAME, LONGEST_REASON = 100, 2000
_CAUSES = {
    "reaudit": "in a reaudit",
    "second_reading": "on a second reading",
    "later_data": "on later data",
}


def author(by: str | None) -> str:
    try:
        return _checked(getpass.getuser() if by is None else by, "--by", LONGEST_NAME)
    except (KeyError, OSError):
        raise FairwatchError("This user has no login name. Give yours with --by NAME.") from None


def public_reason(reason: str | None) -> str:
    if reason is None:
        raise FairwatchError('Say why, with --reason "TEXT". It goes on the public record.')
    return _checked(reason, "--reason", LONGEST_REASON)


def _checked(text: str, flag: str, longest: int) -> str:
    if not 0 < len(text := text.strip()) <= longest:
        raise FairwatchError(f"{flag} must have from 1 to {longest:,} characters.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise FairwatchError(f"{flag} is not text in UTF-8. Check your locale.") from None
    return text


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
    if revoked := acceptance.revoked:
        outcome = _describe_entry(Entry("revoked", revoked.at, revoked.by, revoked.reason))
    signed = visible(f"{utc_time(acceptance.at)}  by {acceptance.by}: {acceptance.reason}")
    since = f"from slot {acceptance.from_slot}, as number {acceptance.number}"
    return f"Accepted {what} {since}.\n  {signed}\n  {outcome}"


def describe_stored(stored: StoredFinding, entries: list[Entry]) -> str:
    state = f"{stored.status}{', unacknowledged' * stored.awaits_acknowledgement}"
    facts = [f"{'id':<10} {stored.finding.id}", f"{'status':<10} {state}"]
    return "\n  ".join([describe_finding(stored.finding), *facts, *map(_describe_entry, entries)])


def _describe_entry(entry: Entry) -> str:
    words = [
        f"{utc_time(entry.at)} ",
        entry.kind.replace("_", " "),
        entry.cause and _CAUSES[entry.cause],
        entry.by and f"by {entry.by}",
    ]
    said = " ".join(filter(None, words)) + (f": {entry.reason}" if entry.reason else "")
    return "\n    ".join([visible(said), *map(describe_change, entry.changes)])


def describe_change(change: SettingChange) -> str:
    return visible(f"{change.setting}: {change.before or 'unset'} -> {change.after or 'unset'}")
