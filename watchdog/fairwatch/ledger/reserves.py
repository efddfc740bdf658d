"""One token's books, and the warnings that they can raise."""

from collections.abc import Iterator, Sequence
from operator import add

from msgspec import Struct
from msgspec.structs import replace

from fairwatch.ledger.entries import Gain, Unfetched
from fairwatch.model.findings import Finding
from fairwatch.model.values import Amount, Count, Joined, Slot, say

CHECKS = ("bank_short", "unexplained_outflow", "winnings_unpaid")

# Bonuses may come to this share of the stakes, and pass without a warning.
_BONUS_SHARE = 0.1
# More than so many usual stakes is material, and so is this share of what the bank holds.
_MATERIAL_STAKES, _MATERIAL_SHARE = 5, 0.1
_FEWEST_PAYMENTS, _FEWEST_UNPAID_WINS = 5, 20


class Episode(Struct):
    slot: int
    signature: str | None = None
    amount: int = 0
    """The most that it has come to."""
    payments: int = 0
    held: int = 0
    reported: bool = False


class Reserve(Struct):
    """The bank in one token. Amounts count from the ledger's first slot."""

    balances: dict[str, int] = {}
    """By holder, as last seen."""
    accounts: dict[str, dict[str, int]] = {}
    """Each holder's, by account. Anyone can send a transaction that shows only some of them."""
    seen_slot: int = 0
    movements: int = 0
    owes: int = 0
    """To players: their open stakes, their unclaimed wins and their deposits."""
    staked: int = 0
    paid: int = 0
    staked_squared: float = 0
    flows: dict[str, int] = {}
    """By kind. `unseen_in` and `unseen_out` moved between the transactions that we read."""
    anyones: int = 0
    """What may be paid out, to wallets that we could not tell."""
    bets: dict[str, list[int]] = {}
    """In the pot that is being played for, by wallet: its stake, and what it has been paid."""
    unpaid_wins: int = 0
    unpaid: int = 0
    unpaid_since: int = 0
    claimed: int = 0
    claimed_since: int = 0
    """The slot of the earliest unpaid win that was claimed."""
    excess: int = 0
    """What is unexplained beyond the share of stakes that bonuses may take."""
    unspent: int = 0
    """What bonuses have left of that share. It never comes to a material part of the bank."""
    shortage: Episode | None = None
    outflow: Episode | None = None
    unclaimed: Episode | None = None
    unread: int = 0
    """The money in transactions that we could not read, and that a player signed."""
    hidden: Episode | None = None
    """The part of it that the casino answers for."""
    unfetched: Unfetched = Unfetched()
    """Since `seen_slot`, in tokens that the logs do not tell."""
    doubted: int = 0
    """How much of `owes` may have been paid where we did not look."""
    blind_until: int = 0
    """Up to this slot, a payment may be the win of a bet that we did not read."""

    @property
    def surely_owes(self) -> int:
        return max(0, self.owes - self.doubted)

    @property
    def holds(self) -> int:
        return sum(self.balances.values())

    @property
    def usual_stake(self) -> float:
        """A mean by money, which dust cannot lower."""
        return self.staked_squared / self.staked if self.staked > 0 else 0

    def see(self, slot: int, gains: Sequence[Gain]) -> list[tuple[str, int]]:
        """Take the bank's balances in all of one slot's transactions, in any order.

        Return what each holder gained unseen before them.
        """
        self.movements += len(gains)
        self.seen_slot, found = slot, []
        for holder in sorted({gain.holder for gain in gains}):
            own = [part for gain in gains if gain.holder == holder for part in gain.by_account()]
            held, unseen = self.accounts.setdefault(holder, {}), 0
            for account in {part.holder for part in own}:
                parts = [part for part in own if part.holder == account]
                after = _last_balance(parts)
                if account in held:
                    unseen += after - sum(part.amount for part in parts) - held[account]
                held[account] = after
            if unseen:
                found.append((holder, unseen))
            self.balances[holder] = sum(held.values())
        return found

    def note_unfetched(self, unfetched: Unfetched) -> None:
        stakes, wins, calls, undeclared = map(add, self.unfetched, unfetched)
        self.unfetched = Unfetched(stakes, wins, calls, bool(undeclared))
        self._charge_bonuses(-int(_BONUS_SHARE * unfetched.stakes))

    def allow_for(self, change: int, *, sole_token: bool) -> int | None:
        """Give the casino the benefit of the doubt about what the bank gained unseen.

        If unfetched calls may have moved money, return the most that they paid out.
        """
        unfetched, self.unfetched = self.unfetched, Unfetched()
        # What is left over from the unfetched rounds is wins that were credited, or deposits.
        kept = change + unfetched.wins - unfetched.stakes * sole_token
        usual_deposit = int(_MATERIAL_STAKES * self.usual_stake)
        if not (unfetched.calls and kept):
            # A larger sum, which no call of the program brought, is a top-up.
            self.anyones += min(max(kept, 0), unfetched.wins + usual_deposit)
            return None
        # With several calls, what one paid out can hide what another brought.
        hidden = (self.surely_owes + usual_deposit) * (unfetched.calls > 1)
        self.anyones = max(self.anyones + max(kept, 0), hidden)
        self.doubted = self.owes
        return max(0, unfetched.stakes - change)

    def note_round(self, staked: int, paid: int) -> None:
        self.staked += staked
        self.paid += paid
        self.staked_squared += float(staked) * abs(staked)
        if staked > 0 or self.excess:
            self._charge_bonuses(-int(_BONUS_SHARE * staked))

    def note_flow(self, kind: str, amount: int, signature: str, slot: int) -> None:
        self.flows[kind] = self.flows.get(kind, 0) + amount
        if kind == "unexplained":
            self._charge_bonuses(amount)
            self.outflow = self.outflow or Episode(slot, signature)
            self.outflow.amount += amount
            self.outflow.payments += 1

    def note_hidden(self, amount: int, slot: int, signature: str) -> None:
        self.hidden = self.hidden or Episode(slot, signature)
        self.hidden.amount += amount
        self.hidden.payments += 1 if amount > 0 else -1

    def _charge_bonuses(self, amount: int) -> None:
        """A bonus may be paid before the play that earns it, or after."""
        over = self.excess - self.unspent + amount
        self.excess = max(0, over)
        self.unspent = max(0, min(-over, int(_MATERIAL_SHARE * self.holds)))


def warn(
    token: str, reserve: Reserve, slot: int, stake: int
) -> Iterator[tuple[str, Finding | None]]:
    """Yield the findings that changed in this slot, in which `stake` is the largest new one."""
    for finding in (_shortage(token, reserve, slot, stake), _outflow(token, reserve, slot)):
        if finding:
            yield finding.id, finding
    if reserve.unpaid_wins >= _FEWEST_UNPAID_WINS:
        yield from _unclaimed(token, reserve, slot)


def _shortage(token: str, reserve: Reserve, slot: int, stake: int) -> Finding | None:
    """A bank must also be able to pay the new game a win of twice its stake."""
    needs, holds, episode = reserve.surely_owes + stake, reserve.holds, reserve.shortage
    lack, margin = needs - holds, reserve.usual_stake
    if not reserve.balances or (episode is None and lack <= margin / 100):
        return None
    resolved = episode is not None and lack <= -margin
    episode = reserve.shortage = episode or Episode(slot)
    if resolved:
        reserve.shortage = None
    elif lack <= episode.amount:
        return None
    else:
        episode.amount, episode.held = lack, holds
    held, needed = Amount(episode.held, token), Amount(episode.held + episode.amount, token)
    finding = _finding("bank_short", token, episode, slot, resolved=resolved)
    return finding.saying(
        say("bank.short", slot=Slot(episode.slot)), expected=needed, observed=held
    )


def _outflow(token: str, reserve: Reserve, slot: int) -> Finding | None:
    if (episode := reserve.outflow) is None:
        return None
    excess, usual = reserve.excess, reserve.usual_stake
    if resolved := not excess:
        reserve.outflow = None
    many_stakes = excess > _MATERIAL_STAKES * usual and (
        usual or episode.payments >= _FEWEST_PAYMENTS
    )
    episode.reported |= bool(many_stakes) or excess > _MATERIAL_SHARE * (reserve.holds + excess)
    if not episode.reported:
        return None
    amount = Amount(episode.amount, token)
    detail = say(
        "bank.unexplained", n=Count(episode.payments), amount=amount, slot=Slot(episode.slot)
    )
    finding = _finding("unexplained_outflow", token, episode, slot, resolved=resolved)
    return finding.saying(
        Joined((detail, say("bank.innocent"))), expected=Amount(0, token), observed=amount
    )


def _unclaimed(token: str, reserve: Reserve, slot: int) -> Iterator[tuple[str, Finding | None]]:
    """Claims that we did not read could have paid them, and so could play from credit."""
    settled = reserve.claimed + reserve.flows.get("unseen_out", 0)
    least = _BONUS_SHARE * reserve.unpaid
    # Where stakes come from credit, wins go to it as a matter of course.
    holds = settled < least <= reserve.staked and 2 * reserve.surely_owes >= reserve.unpaid
    if not holds and reserve.unclaimed is None:
        return
    episode = Episode(reserve.unpaid_since, amount=reserve.unpaid)
    if holds and reserve.unclaimed == episode:
        return
    reserve.unclaimed = episode if holds else None
    finding = _finding("winnings_unpaid", token, episode, slot, resolved=False).saying(
        say("bank.unclaimed", n=Count(reserve.unpaid_wins), slot=Slot(episode.slot)),
        expected=Amount(reserve.unpaid, token),
        observed=Amount(reserve.claimed, token),
    )
    yield finding.id, finding if holds else None


def _finding(check: str, token: str, episode: Episode, slot: int, *, resolved: bool) -> Finding:
    subject = f"{token} from {episode.slot}"
    finding = Finding(check=check, subject=subject, signature=episode.signature, slot=episode.slot)
    until = max(slot, episode.slot)
    return replace(finding, until_slot=until, resolved=resolved, extent=float(episode.amount))


def _last_balance(gains: Sequence[Gain]) -> int:
    """The one from which no other transaction of the slot began."""
    ends = [gain.after for gain in gains]
    for gain in gains if len(gains) > 1 else ():
        if gain.after - gain.amount in ends:
            ends.remove(gain.after - gain.amount)
    return max(ends, default=gains[-1].after)
