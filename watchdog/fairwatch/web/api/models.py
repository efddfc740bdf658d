"""What the API wraps around the shapes of `text.shapes`."""

from typing import Annotated, Any, get_type_hints

from msgspec import Struct
from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict

from fairwatch.model.findings import Severity
from fairwatch.model.rounds import Verdict
from fairwatch.reports import conclusion
from fairwatch.store import summary
from fairwatch.text.shapes import (
    Acceptance,
    Assurance,
    Entry,
    Finding,
    MoneyChecked,
    Movement,
    Round,
    Transaction,
    Witness,
)

Next = Annotated[str | None, Field(description="The next page's cursor; null on the last page.")]


def _published(name: str, struct: type[Struct], **others: object) -> type[BaseModel]:
    """The shape of a struct that is sent as it is."""
    fields: dict[str, Any] = {}
    for field, kind in (get_type_hints(struct, include_extras=True) | others).items():
        said = (each.description for each in getattr(kind, "__metadata__", ()))
        fields[field] = kind, Field(description=next(said, None))
    return create_model(name, **fields)


Coverage: Any = _published("Coverage", summary.CoverageSummary)
GameConclusion: Any = _published("GameConclusion", conclusion.GameConclusion)
Headline: Any = _published("Headline", summary.Headline, title=str, games=dict[str, GameConclusion])


class Problem(TypedDict):
    detail: str


class Summary(TypedDict):
    program: str
    programs: Annotated[dict[str, str], Field(description="By game.")]
    headline: Headline
    rounds: Annotated[dict[str, dict[Verdict, int]], Field(description="By game, then by verdict.")]
    void_ratio: Annotated[
        dict[str, float | None],
        Field(
            description="By game, the share of closed rounds that were cancelled; null if unknown."
        ),
    ]
    open_findings: dict[Severity, int]
    coverage: Coverage
    assurance: list[Assurance]
    money_checked: Annotated[dict[str, MoneyChecked], Field(description="By game.")]


class History(TypedDict):
    history: Annotated[list[Entry], Field(description="Oldest first.")]


class Acceptances(TypedDict):
    acceptances: list[Acceptance]


class Counted(TypedDict):
    total: Annotated[int, Field(description="How many match the filters, on all pages.")]
    total_exact: Annotated[bool, Field(description="If false, counting stopped at `total`.")]


class FindingPage(Counted):
    findings: list[Finding]
    next: Next


class MovementPage(TypedDict):
    movements: list[Movement]
    next: Next


class RoundPage(Counted):
    rounds: list[Round]
    next: Next


class RoundsBehind(RoundPage):
    pruned: Annotated[bool, Field(description="If true, pruning has taken some off the list.")]


class MovementsBehind(MovementPage, Counted):
    pass


class TransactionsBehind(Counted):
    transactions: list[Transaction]
    next: Next


class WitnessPage(TypedDict):
    witnesses: list[Witness]
    next: Next
