"""What `verify` concludes about some rounds, and how it gets there from an evidence file."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fairwatch.config import load_layouts
from fairwatch.config.settings import Settings
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from fairwatch.engine.tokens import Tokens
from fairwatch.errors import FairwatchError
from fairwatch.text.wording import printable
from fairwatch.verify.evidence import Evidence
from fairwatch.verify.rederivation import Rederivation, rederive_evidence

if TYPE_CHECKING:
    from fairwatch.verify.on_chain import Confirmation


@dataclass
class Verification:
    program: str | None
    rounds: list[Rederivation]
    """Gravest first. One transaction can have a part in several."""
    terms_from: str
    layouts_from: str
    hashes_from: str
    notes: list[str] = field(default_factory=list)
    """What could not be seen."""
    evidence: Evidence | None = None
    faults: list[str] = field(default_factory=list)
    """Signs that the file was edited."""
    confirmations: list["Confirmation"] | None = None
    tokens: Tokens = field(default_factory=Tokens)
    programs: dict[str, str] = field(default_factory=dict)
    """By game, where that is not `program`."""

    @property
    def discredited(self) -> bool:
        """The file is at fault, so its verdict says nothing about the casino."""
        return bool(self.faults) or self.any_transaction("differs")

    def any_transaction(self, status: str) -> bool:
        return any(confirmation.status == status for confirmation in self.confirmations or ())


def verify_evidence(
    evidence: Evidence, settings: Settings, *, own_terms: bool, own_layouts: bool
) -> tuple[Verification, Casino]:
    program, layouts = settings.program, None
    if own_layouts:
        # An IDL without an address is still good for its layouts.
        known = settings.model_copy(update={"program": program or evidence.program})
        layouts = load_layouts(known)[1]
        program = program or layouts.at(0).address
    described = {tables["program"] for tables in settings.descriptions}
    if program not in (None, evidence.program) and not (
        evidence.program in described and (described - {evidence.program} or settings.only_games)
    ):
        raise FairwatchError(
            f"The evidence is about the program {evidence.program}, not {program}. "
            "Check the file's origin, or give the right --program."
        )
    casino = _compile(evidence, layouts, settings.rules() if own_terms else None)
    rederived, faults = rederive_evidence(evidence, casino)
    if own_layouts and faults and not rederive_evidence(evidence, _compile(evidence))[1]:
        raise FairwatchError(
            "The evidence's events fit its own layouts, but not yours. Check that --idl or "
            "--config is this casino's, or leave it out to see the file's layouts."
        )
    own = "your description" if settings.description else "your IDL"
    verification = Verification(
        evidence.program,
        [rederived] if rederived else [],
        terms_from="your configuration" if own_terms else "the file",
        layouts_from=own if own_layouts else "the file",
        hashes_from="the file; they rest on its author's word",
        evidence=evidence,
        faults=faults,
        tokens=Tokens.of(casino, settings.tokens),
    )
    if rederived and rederived.round.verdict != evidence.verdict:
        verification.notes += (
            f"The file lacks the events of {related.game} round {related.round}, which began in "
            f"{related.signature}. The verdict may rest on them."
            for related in evidence.related
            if not related.events
        )
    return verification, casino


def _compile(
    evidence: Evidence, layouts: Layouts | None = None, rules: Rules | None = None
) -> Casino:
    try:
        layouts = layouts or evidence.compile_layouts()
        return Casino(evidence.program, layouts, rules or evidence.compile_rules())
    except FairwatchError as error:
        # The message can quote the file, which must not drive the terminal.
        raise FairwatchError(printable(str(error)[:500])) from None
