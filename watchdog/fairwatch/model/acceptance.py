"""Changes that a casino may announce, and the findings that accepting one covers."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct
from msgspec.structs import astuple

from fairwatch.model.findings import Facts, Finding
from fairwatch.model.game import Term
from fairwatch.model.values import Joined, Phrase, say

# About a day. An upgrade that is accepted unseen must not stand ready for whatever comes later.
UNSEEN_CODE_SLOTS = 216_000


class Announced(Struct, frozen=True):
    check: str
    """That of the finding which the change raises."""
    value: str | None
    """The term's number, the code's hash or the authority. None is any code."""
    game: str | None = None
    term: str | None = None


class Revocation(Struct, frozen=True):
    at: float
    by: str
    reason: str


class Acceptance(Struct, frozen=True):
    """It covers one finding: the first of this change, at or after `from_slot`."""

    change: Announced
    from_slot: int
    at: float
    by: str
    reason: str
    finding: str | None = None
    """The id of that finding, once there is one."""
    number: int = 0
    revoked: Revocation | None = None

    @property
    def is_awaited(self) -> bool:
        return not (self.finding or self.revoked)

    def covers(self, finding: Finding) -> bool:
        seen, lead = announceable(finding), (finding.slot or 0) - self.from_slot
        if not self.is_awaited or seen is None or lead < 0:
            return False
        if self.change.value is None:
            return seen.check == self.change.check and lead <= UNSEEN_CODE_SLOTS
        return seen == self.change


def with_announced(game: str, term: Term, acceptances: Sequence[Acceptance]) -> Term:
    awaited = tuple(
        (int(each.change.value or 0), each.from_slot)
        for each in acceptances
        if (each.change.game, each.change.term) == (game, term.name) and each.is_awaited
    )
    return replace(term, announced=awaited)


def announceable(finding: Finding) -> Announced | None:
    """The change that a finding reports, if an announcement could explain it.

    None can explain terms that only some players had, or a change that was undone at once.
    """
    facts = finding.facts or Facts()
    if finding.check in ("program_upgraded", "authority_changed"):
        # The only phrase here is that a program has no authority.
        before, after = (
            None if each is None else "none" if isinstance(each, Phrase) else str(each)
            for each in (facts.expected, facts.observed)
        )
        return None if after is not None and before == after else Announced(finding.check, after)
    if finding.check != "terms_changed" or not facts.observed:
        return None
    if not isinstance(facts.detail, Joined) or say("terms.everyone") not in facts.detail.parts:
        return None
    term, value = finding.subject.partition(" from ")[0], astuple(facts.observed)[0]
    return Announced(finding.check, str(value), finding.game, term)
