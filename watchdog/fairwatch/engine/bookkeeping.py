"""Between the engine and the bank: which entries we could not read, and what the books show."""

from fairwatch.engine.casino import Casino
from fairwatch.engine.core import Engine
from fairwatch.engine.storage import Changes, Storage
from fairwatch.ledger.bank import Bank
from fairwatch.ledger.entries import Entry
from fairwatch.model.findings import Citation


def mark_unread(storage: Storage, entries: list[Entry]) -> list[Entry]:
    """Before the bank takes them. They are in chain order."""
    if entries:
        first, last = entries[0].slot, entries[-1].slot
        suspects = storage.unaudited_between(first, last)
        cuts = {e.signature: e.cause for e in storage.blind_spots(first) if e.cause}
        for entry in (e for e in entries if e.signature in suspects or e.signature in cuts):
            entry.unread = "program" if cuts.get(entry.signature) == "program" else "sender"
    return entries


def report_books(casino: Casino, storage: Storage, bank: Bank) -> None:
    """Report the bank's findings, and act on what it learnt."""
    changes = Changes(
        findings=[finding for finding in bank.findings.values() if finding],
        withdrawn=[name for name, finding in bank.findings.items() if finding is None],
    )
    for each in bank.unread.values():
        place = each.entry.slot, each.entry.signature
        (changes.unaudited if each.counts else changes.answered).append(place)
        changes.cited += (Citation(*about, *place) for about in each.adds_to)
    changes.cited += (
        Citation("unaudited_activity", e.token, e.slot, e.obscured_in) for e in bank.obscured
    )
    if bank.unread:
        first = min(each.entry.slot for each in bank.unread.values())
        changes.findings += (
            unread.noted_on(spot)
            for spot in storage.blind_spots(first)
            if spot.check != "coverage_gap" and not spot.signers
            if (unread := bank.unread.get(spot.signature or ""))
        )
    storage.save(changes)
    Engine(casino, storage).recheck(each.round for each in storage.get(bank.to_recheck).values())
