"""The filters that pages, API, exports and feed share. What passes is safe to query."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, TypeAlias

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from fairwatch.chain.keys import is_address
from fairwatch.chain.transaction import MAX_SLOT
from fairwatch.engine.casino import Casino
from fairwatch.ledger.bank_state import FlowKind
from fairwatch.ledger.figures import FLOW_KINDS
from fairwatch.model.findings import SEVERITY_OF, Severity, Status
from fairwatch.model.rounds import VERDICTS, Verdict
from fairwatch.reports.statement import possible_accounts
from fairwatch.store.database import Session
from fairwatch.store.finding_lists import FindingFilter
from fairwatch.store.findings import STANDING
from fairwatch.store.ledger import FlowFilter
from fairwatch.store.lookups import Lookups, paid_for
from fairwatch.store.round_lists import Place, RoundFilter

# Made from the table of checks, so that OpenAPI lists them.
CheckName: TypeAlias = Literal[tuple(SEVERITY_OF)]  # type: ignore[valid-type]

ROUND_CURSOR = r"^[0-9]{1,19}\.[a-z0-9_]{1,32}\.[0-9A-Za-z:~]{1,100}$"
FINDING_CURSOR = "^[0-9]{1,18}$"
MOVEMENT_CURSOR = r"^[0-9]{1,18}\.[0-9]{1,18}$"
TRANSACTION_CURSOR = "^[0-9]{1,18}_[0-9A-Za-z]{1,100}_[0-9A-Za-z:~]{0,100}$"
CURSORS = {"rounds": ROUND_CURSOR, "transactions": TRANSACTION_CURSOR, "movements": MOVEMENT_CURSOR}

# Links pick these up on their way, and nobody means one as a filter.
_NO_FILTER = re.compile("lang|_|utm_[a-z]+|[a-z]+clid")
_EPOCH = date(1970, 1, 1)


def accounts_of(session: Session, casino: Casino, address: str) -> list[str]:
    """Those with rounds: the address itself, those derived from it, and those it was paid for."""
    candidates = [*possible_accounts(casino, address), *paid_for(session.connection, address)]
    return Lookups(session.connection).players_among(candidates)


def player_behind(session: Session, casino: Casino, address: str) -> str:
    """The first of `accounts_of`, or else the address."""
    own = Lookups(session.connection).players_among([address])
    return next(iter(own or accounts_of(session, casino, address)), address)


def _calendar_date(text: object) -> object:
    if isinstance(text, str) and not re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        raise ValueError("write the date as YYYY-MM-DD")
    return text


def _address(text: str) -> str:
    if not is_address(text := text.strip()):
        raise ValueError("this is not a Solana address")
    return text


_Date = Annotated[date, BeforeValidator(_calendar_date)]


_Address = Annotated[str, AfterValidator(_address)]


_Slot = Annotated[int, Field(ge=0, le=MAX_SLOT)]


_NEXT = "The `next` of the page before."


RoundCursor = Annotated[str | None, Field(pattern=ROUND_CURSOR, description=_NEXT)]


FindingCursor = Annotated[str | None, Field(pattern=FINDING_CURSOR, description=_NEXT)]


MovementCursor = Annotated[str | None, Field(pattern=MOVEMENT_CURSOR, description=_NEXT)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _meant(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """A form sends an empty value for "any"."""
        return {k: v for k, v in given.items() if v != "" and not _NO_FILTER.fullmatch(k)}

    def vet(self, casino: Casino) -> None:
        """Refuse what can match nothing."""


class Filters(Strict):
    game: str | None = Field(None, description="One of this casino's games.")
    player: _Address | None = Field(None, description="A user account, or its wallet.")
    first: _Date | None = Field(None, alias="from", description="The first day, in UTC.")
    last: _Date | None = Field(None, alias="to", description="The last day, in UTC.")

    def vet(self, casino: Casino) -> None:
        if self.game is not None and self.game not in casino.games:
            raise refusal("game", f"Use one of: {', '.join(casino.games)}.")
        if self.first and self.last and self.last < self.first:
            raise refusal("to", "`to` is before `from`.", "reversed")

    def _days(self) -> range | None:
        if not (self.first or self.last):
            return None
        first, last = (
            (each - _EPOCH).days for each in (self.first or date.min, self.last or date.max)
        )
        return range(first, last + 1)

    def _account(self, session: Session, casino: Casino) -> str | None:
        return self.player and player_behind(session, casino, self.player)


class Findings(Filters):
    severity: Severity | None = None
    check: CheckName | None = None
    status: Status | None = Field(None, description="Default: all but withdrawn.")

    def wanted(self, session: Session, casino: Casino) -> FindingFilter:
        statuses = [self.status] if self.status else STANDING
        player = self._account(session, casino)
        return FindingFilter(self.severity, self.check, self.game, statuses, player, self._days())


class Rounds(Filters):
    verdict: Verdict | None = None
    from_slot: _Slot = Field(0, description="The earliest slot in which a round began.")
    to_slot: _Slot | None = Field(None, description="The latest slot in which a round began.")

    def vet(self, casino: Casino) -> None:
        super().vet(casino)
        _vet_slots(self.from_slot, self.to_slot)

    def wanted(self, session: Session, casino: Casino) -> RoundFilter:
        return RoundFilter(
            self.game,
            self._account(session, casino),
            self.from_slot,
            MAX_SLOT if self.to_slot is None else self.to_slot,
            [self.verdict] if self.verdict else VERDICTS,
            self._days(),
        )


class Movements(Strict):
    kind: FlowKind | None = None
    token: _Address | None = Field(None, description="A mint.")
    from_slot: _Slot = 0
    to_slot: _Slot | None = None

    def vet(self, casino: Casino) -> None:
        _vet_slots(self.from_slot, self.to_slot)

    def wanted(self) -> FlowFilter:
        kinds = [self.kind] if self.kind else FLOW_KINDS
        last = MAX_SLOT if self.to_slot is None else self.to_slot
        return FlowFilter(kinds, self.token, self.from_slot, last)


def _vet_slots(first: int, last: int | None) -> None:
    if last is not None and last < first:
        raise refusal("to_slot", "`to_slot` is below `from_slot`.", "reversed")


def names_of(query: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in query.model_fields.items()]


def refusal(name: str, message: str, kind: str = "value_error") -> RequestValidationError:
    return RequestValidationError([{"type": kind, "loc": ("query", name), "msg": message}])


async def once_each(request: Request) -> None:
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if count > 1 and not _NO_FILTER.fullmatch(name):
            raise refusal(name, "Give it once. Only one value can apply.", "repeated")


async def _unfiltered(request: Request) -> None:
    for name in (*names_of(Rounds), *names_of(Findings), *names_of(Movements)):
        if request.query_params.get(name):
            raise refusal(name, "This route takes no filter.", "extra_forbidden")


UNFILTERED = [Depends(_unfiltered)]
"""For a route whose answer could be taken for a filtered one."""


def place_at(cursor: str | None) -> Place | None:
    if not cursor:
        return None
    slot, game, round_id = cursor.split(".")
    return Place(min(int(slot), MAX_SLOT + 1), game, round_id)


def number_at(cursor: str | None) -> int | None:
    return int(cursor) if cursor else None


def cursor_of(position: Place | int | None) -> str | None:
    if isinstance(position, Place):
        return ".".join(map(str, position))
    return None if position is None else str(position)
