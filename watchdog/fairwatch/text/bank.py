"""The bank, and the share of the money that was checked: as JSON, and in words."""

from collections.abc import Iterator

from fairwatch.engine.offline import Report
from fairwatch.engine.tallies import Checked, checked_shares
from fairwatch.ledger.bank_state import Flow
from fairwatch.ledger.figures import BankFigures, Party, TokenFigures
from fairwatch.text import shapes
from fairwatch.text.wording import Wording


def money_json(report: Report) -> dict[str, object]:
    checked = checked_shares(report.weights, report.rounds)
    return {"bank": bank_json(report.bank), "money_checked": checked_json(checked)}


def bank_json(bank: BankFigures) -> shapes.Bank:
    return {
        "status": bank.status,
        "first_slot": bank.first_slot,
        "operator": {"source": bank.operator.source, "addresses": bank.operator.addresses},
        "accounts": {"source": bank.accounts.source, "addresses": bank.accounts.addresses},
        "tokens": [
            {
                "token": each.token,
                "holds": str(each.holds),
                "owes": str(each.owes),
                "slot": each.slot,
                "moved": {kind: str(amount) for kind, amount in each.moved.items()},
            }
            for each in bank.tokens
        ],
    }


def checked_json(checked: dict[str, Checked]) -> dict[str, shapes.MoneyChecked]:
    return {game: {"stakes": e.stakes, "payouts": e.payouts} for game, e in checked.items()}


def movement_json(flow: Flow) -> shapes.Movement:
    return {
        "kind": flow.kind,
        "token": flow.token,
        "amount": str(flow.amount),
        "holder": flow.holder or None,
        "signature": flow.signature,
        "slot": flow.slot,
        "time": flow.time,
    }


def checked_text(t: Wording, checked: Checked) -> str:
    """Rounded down, so that only all of it reads as 100%."""
    parts = [
        t(f"bank.checked_{name}", share=t.percent(round(share * 10**6) // 1000 / 1000))
        for name, share in checked._asdict().items()
        if share is not None
    ]
    return ", ".join(parts) or t("bank.no_amounts")


def money_lines(t: Wording, report: Report) -> Iterator[str]:
    """For a terminal."""
    bank = report.bank
    if bank.status != "known":
        yield t(f"bank.status.{bank.status}")
    for figures in bank.principal:
        yield from _token_lines(t, figures)
    if others := len(bank.tokens) - len(bank.principal):
        yield t.count("bank.other_tokens", others)
    if bank.status == "known":
        yield _party_line(t, "accounts", bank.accounts)
        yield _party_line(t, "operator", bank.operator)
    for game, checked in checked_shares(report.weights, report.rounds).items():
        if any(share is not None for share in checked):
            yield f"{t('bank.checked')}, {game}: {checked_text(t, checked)}."


def _token_lines(t: Wording, figures: TokenFigures) -> Iterator[str]:
    amounts = {t("bank.holds"): figures.holds, t("bank.owes"): figures.owes}
    amounts |= {t(f"bank.moved.{kind}"): units for kind, units in figures.notable.items()}
    shown = {name: t.amount(units, figures.token) for name, units in amounts.items()}
    left, right = max(map(len, shown)), max(map(len, shown.values()))
    token = t.token_name(figures.token)
    yield f"{t('bank.title')}, {token}, {t('bank.as_of', slot=figures.slot)}"
    yield from (f"  {name:<{left}}  {amount:>{right}}" for name, amount in shown.items())


def _party_line(t: Wording, role: str, party: Party) -> str:
    source = t(f"bank.source.{party.source}")
    who = f"{', '.join(party.addresses)} ({source})" if party.addresses else source
    return f"{t(f'bank.{role}')}: {who}"
