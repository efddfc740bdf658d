"""Whoever signed answers for a transaction that we could not read, by the money in it.

What the operator signed counts against the casino. So does a log that the program itself filled.
What only strangers signed counts only if the bank paid out more than it owed them.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from fairwatch.ledger.entries import Entry, Gain
from fairwatch.ledger.reserves import Reserve
from fairwatch.model.findings import Facts, Finding
from fairwatch.model.values import Amount, Count, Identifier, Joined, Slot, say

# Twice what strangers may stake without being able to take green away.
_MATERIAL_SHARE = 0.02
# A warning also takes more than so many usual stakes, or transactions where no stake was read.
_MATERIAL_STAKES = 5
_DUST_SHARE = 0.01


class Unread(NamedTuple):
    entry: Entry
    banks_gains: Mapping[str, int]
    """By token."""
    anyones: bool
    """The operator alone signed it, so it may hide any player's round."""
    counts: bool
    """Once, as a transaction: the close of a lost game moves nothing, whatever was at stake."""
    adds_to: list[tuple[str, str]]
    """The checks and tokens in whose sums its money counts."""

    def noted_on(self, spot: Finding) -> Finding:
        """Unless it may be anyone's, it is over: from now on it weighs with the others' money."""
        signers, facts = self.entry.signers, spot.facts or Facts()
        signed = say("unreadable.signed", signers=Joined(tuple(map(Identifier, signers)), ", "))
        moved = [
            say(f"unreadable.{'gained' if gain > 0 else 'lost'}", amount=Amount(abs(gain), token))
            for token, gain in sorted(self.banks_gains.items())
            if gain
        ]
        detail = filter(None, (facts.detail, signed, *(moved or [say("unreadable.unmoved")])))
        facts = replace(facts, detail=Joined(tuple(detail)))
        return replace(spot, facts=facts, signers=(*signers,), resolved=not self.anyones)


def weigh(
    entry: Entry,
    banks: Mapping[str, list[Gain]],
    unexplained: Mapping[str, int],
    is_operator: Callable[[str], bool],
    reserves: Mapping[str, Reserve],
) -> Unread:
    """Add its money to `reserves`. Take the bank's own gains in it, and what they leave open."""
    signing = [*map(is_operator, entry.signers)]
    net = {token: sum(gain.amount for gain in own) for token, own in banks.items()}
    sizes, adds_to = [], []
    for token, reserve in reserves.items():
        moved = abs(net.get(token, 0))
        if any(signing):
            # Stakes may go to an escrow, and the operator's own top-ups are nobody's play.
            own = (e for e in entry.gains if e.token == token and e not in banks.get(token, ()))
            moved = max((abs(e.amount) for e in own if not is_operator(e.holder)), default=0)
        # One that the operator alone signed stays open by itself, whatever its money.
        if moved and not all(signing):
            reserve.unread += moved
            adds_to.append(("logs_truncated", token))
        casinos = any(signing) or entry.unread == "program"
        if hidden := moved if casinos else unexplained.get(token, 0):
            reserve.note_hidden(hidden, entry.slot, entry.signature)
            adds_to.append(("unaudited_activity", token))
        sizes += [moved >= _DUST_SHARE * reserve.usual_stake] if moved else []
    anyones = all(signing)
    return Unread(entry, net, anyones, anyones and max(sizes, default=True), adds_to)


def warn_of_unread(token: str, reserve: Reserve, slot: int) -> Iterator[tuple[str, Finding | None]]:
    """Yield the findings that may have changed. Enough readable play ends either."""
    if not (reserve.unread or reserve.hidden):
        return
    most, staked = _MATERIAL_SHARE * reserve.staked, Amount(max(reserve.staked, 0), token)
    finding = Finding(check="logs_truncated", subject=token)
    detail = say("unreadable.money", amount=Amount(reserve.unread, token), staked=staked)
    yield finding.id, finding.saying(detail) if reserve.unread > most else None
    if (episode := reserve.hidden) is None:
        return
    usual = reserve.usual_stake
    many = episode.amount / usual if usual else episode.payments
    holds = episode.amount > most and many > _MATERIAL_STAKES
    if holds or episode.reported:
        episode.reported, amount = True, Amount(episode.amount, token)
        detail = say(
            "unreadable.hidden",
            n=Count(episode.payments),
            slot=Slot(episode.slot),
            amount=amount,
            staked=staked,
        )
        finding = Finding(
            check="unaudited_activity",
            subject=f"{token} from {episode.slot}",
            signature=episode.signature,
            slot=episode.slot,
            until_slot=max(slot, episode.slot),
            resolved=not holds,
            extent=episode.amount,
        )
        yield finding.id, finding.saying(detail, expected=Amount(0, token), observed=amount)
        reserve.hidden = episode if holds else None
