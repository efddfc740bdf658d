"""The bank's books as every output shows them."""

from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from msgspec import Struct

from fairwatch.ledger.bank_state import BankState, FlowKind
from fairwatch.ledger.rules import LedgerSettings

Status = Literal["known", "no_balances", "unidentified"]
PartySource = Literal["configured", "worked_out", "unknown"]

FLOW_KINDS: tuple[FlowKind, ...] = get_args(FlowKind)
_MOST_PRINCIPAL_TOKENS = 8


class Party(Struct, frozen=True):
    source: PartySource = "unknown"
    addresses: list[str] = []


class TokenFigures(Struct, frozen=True):
    token: str
    holds: int
    owes: int
    slot: int
    """In which the bank's balance was last seen."""
    moved: dict[FlowKind, int]
    """Outside rounds."""
    principal: bool
    """One of the few that the bank mostly moves. Anyone can make others."""

    @property
    def notable(self) -> dict[FlowKind, int]:
        """For people. That nothing is unexplained is worth saying."""
        return {kind: n for kind, n in self.moved.items() if n or kind == "unexplained"}


class BankFigures(Struct, frozen=True):
    status: Status = "no_balances"
    first_slot: int | None = None
    operator: Party = Party()
    accounts: Party = Party()
    tokens: list[TokenFigures] = []
    """The busiest first. One in which no balance of the bank was seen is left out."""

    @property
    def principal(self) -> list[TokenFigures]:
        return [each for each in self.tokens if each.principal]


def figures_of(
    state: BankState,
    settings: LedgerSettings,
    moved: Mapping[tuple[str, str], int] | None = None,
) -> BankFigures:
    """`moved` has a period's sums, by token and kind. Default: all since the first slot."""
    seen = [(token, reserve) for token, reserve in state.reserves.items() if reserve.balances]
    seen.sort(key=lambda each: (-each[1].movements, each[0]))
    tokens = [
        TokenFigures(
            token,
            reserve.holds,
            reserve.owes,
            reserve.seen_slot,
            {
                kind: reserve.flows.get(kind, 0) if moved is None else moved.get((token, kind), 0)
                for kind in FLOW_KINDS
            },
            rank < _MOST_PRINCIPAL_TOKENS and state.is_principal(token),
        )
        for rank, (token, reserve) in enumerate(seen)
    ]
    return BankFigures(
        "known" if tokens else "no_balances" if state.first_slot is None else "unidentified",
        state.first_slot,
        _party(settings.operators, state.parties.operators),
        _party(settings.bank, (holder for _, reserve in seen for holder in reserve.balances)),
        tokens,
    )


def _party(configured: Iterable[str], learnt: Iterable[str]) -> Party:
    if addresses := sorted({*configured}):
        return Party("configured", addresses)
    return Party("worked_out", addresses) if (addresses := sorted({*learnt})) else Party()
