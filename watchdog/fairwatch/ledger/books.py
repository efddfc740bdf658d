"""What the casino's own calls did to one holder's balance of one token.

Whoever composes a transaction can add instructions to it. Transfers among those are undone, and
where one could have moved money unseen, a difference proves nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from fairwatch.chain.balances import NATIVE, TOKEN, Move, Movements
from fairwatch.ledger.rules import SOL, Declaration, Doubt, Receipt

# Rent is this for each byte of an account and of its header. A program can open 10,240 bytes.
_RENT_PER_BYTE, _HEADER_BYTES = 6960, 128
_MOST_RENT = _RENT_PER_BYTE * (_HEADER_BYTES + 10_240)
_MOST_SUMS = 4096


class Books:
    def __init__(self, movements: Movements, claims: Sequence[Declaration], token: str) -> None:
        self.token = token
        self._claims = claims
        self._signers = movements.signers
        balances, mint = movements.balances, None if token == SOL else token
        self._changes = {each.account: each for each in balances.changes if each.mint == mint}
        playing = {each.step for each in claims}
        inside = [step for at, step in enumerate(movements.steps) if at in playing]
        self._outside = [step for at, step in enumerate(movements.steps) if at not in playing]
        self._program = inside[0].program
        self.given = {account for step in inside for account in step.accounts}
        self._sent = self._in_token(move for step in inside for move in step.moves)
        self._added = self._in_token(move for step in self._outside for move in step.moves)
        if self._by_casino_alone(claims):
            # Nobody else could have added an instruction that takes from one who did not sign.
            taken = [move for move in self._added if not self.signed(move.source)]
            self._added = [move for move in self._added if move not in taken]
            self._sent += taken if self._sent else []
        self.net = Counter({account: each.gain for account, each in self._changes.items()})
        self.net[balances.fee_payer] += balances.fee * (token == SOL)
        for move in self._added:
            self.net[move.source] += move.amount
            self.net[move.to] -= move.amount
        del self.net[""]
        taxable = mint and all(each.token_program != TOKEN for each in self._changes.values())
        self._withheld = max(0, -sum(e.gain for e in self._changes.values())) if taxable else 0

    @property
    def in_play(self) -> bool:
        """Whether the casino's calls were given an account of this mint."""
        return self.token != SOL and not self.given.isdisjoint(self._changes)

    def accounts_of(self, holder: str) -> set[str]:
        return {holder, *(name for name, each in self._changes.items() if each.owner == holder)}

    def gain(self, holder: str) -> int:
        return sum(self.net[each] for each in self.accounts_of(holder))

    def sent_to(self, holder: str, moves: Iterable[Move]) -> int:
        own = self.accounts_of(holder)
        return sum(e.amount * ((e.to in own) - (e.source in own)) for e in self._in_token(moves))

    def signed(self, holder: str) -> bool:
        owner = self._changes[holder].owner if holder in self._changes else None
        return holder in self._signers or owner in self._signers

    def is_only_rent(self, holder: str, claims: Sequence[Declaration]) -> bool:
        """Whether all that the holder lost is the rent of accounts that were opened or grew."""
        loss = -self.gain(holder)
        return _is_rent(loss) and -loss in _sums(self._rents(holder, claims, ()).values())

    def took_more_than_a_fee(self, holder: str) -> bool:
        """In a token that no event declares. No price is known, so only a little SOL is a fee."""
        receipt = self.weigh(holder, (), None)
        return not receipt.doubt and -receipt.paid > _MOST_RENT * (self.token == SOL)

    def weigh(self, holder: str, claims: Sequence[Declaration], stake: int | None) -> Receipt:
        """Take all of the holder's claims. `stake` is the round's, which an escrow may hold."""
        own, due = self.accounts_of(holder), sum(each.pays for each in claims if each.rule)
        stakes = [each.stakes for each in claims if not each.rule or each.rule.net_of_stake]
        if unknown := None in stakes:
            stakes = [sum(each.amount for each in self._sent if each.source in own)]
        staked, gain = sum(filter(None, stakes)), self.gain(holder)
        rents = self._rents(holder, claims, [stake, *stakes])
        options = [[-each] for each in stakes if each] + [[e.pays] for e in claims if not e.rule]
        fair = {due + each for each in _sums([*options, *rents.values()])}

        def found(paid: int, doubt: Doubt | None = None) -> Receipt:
            doubt = "stake" if unknown and not staked else doubt
            return Receipt(paid, self.token, holder, None if paid == due else doubt)

        # A casino may also pay by an instruction of its own, beside the call.
        inflows = [e.amount for e in self._added if e.to in own and e.source not in own]
        if any(gain + each in fair for each in (0, *inflows, sum(inflows))):
            return found(due)
        # Tokens move only by instruction, so those within the casino's calls say it all.
        if self.token != SOL and self._sent:
            sent = self.sent_to(holder, self._sent)
            doubt: Doubt | None = "meddled" if self._changed_hands(own, claims) else None
            return found(due if sent in fair else sent + staked, doubt)
        if self._withheld and any(gain <= each <= gain + self._withheld for each in fair):
            return found(due) if self._adds_up() else found(gain + staked, "withheld")
        gain += self._withheld * (len(self._payees()) == 1)
        outflow = -sum(self.net[each] for each in self.given - own)
        gain = outflow if self._passed_on(holder) else gain
        paid = self._without_rent(holder, gain, outflow, rents, stake) + staked
        if outflow in fair and (paid > due or self._may_have_spent(holder)):
            return found(due)
        released = sum(max(0, *each) for each in rents.values())
        in_escrow = stake is None or len(claims) > 1 or len(fair) >= _MOST_SUMS
        if in_escrow and due < gain + staked <= due + released:
            return found(paid, "surplus")
        return found(paid, self._doubt(holder, claims, due - paid))

    def _without_rent(
        self,
        holder: str,
        gain: int,
        outflow: int,
        rents: Mapping[str, list[int]],
        stake: int | None,
    ) -> int:
        """Rent was the holder's if the rest of their gain is what the lasting accounts gave up."""
        released = _sums([-self.net[each]] for each in rents if self.net[each] < 0)
        passing = (e for e in self.given - {holder} if e in rents or self.net[e] in released)
        lasting = outflow + sum(self.net[each] for each in passing)
        if gain - lasting not in _sums(rents.values()):
            return gain
        escrowed = stake and any(_is_rent(-self.net[each] - stake) for each in rents)
        return lasting + (stake if stake and escrowed else 0)

    def _in_token(self, moves: Iterable[Move]) -> list[Move]:
        if self.token == SOL:
            return [each for each in moves if not each.tokens]
        return [e for e in moves if e.tokens and self._changes.keys() & {e.source, e.to}]

    def _changed_hands(self, own: set[str], claims: Sequence[Declaration]) -> bool:
        """Whether an account that was paid may have been the holder's at that moment."""
        others = {each.to for each in self._sent} - own
        steps = (each for each in self._outside if each.program in NATIVE)
        altered = any(others.intersection(each.accounts) for each in steps)
        return altered and not self._by_casino_alone(claims)

    def _payees(self) -> set[str]:
        return {each.player for each in self._claims if each.pays}

    def _adds_up(self) -> bool:
        """What was withheld from one payment must not excuse another."""
        if len(self._payees()) == 1:
            return True
        owed = sum(each.pays - (each.stakes or 0) for each in self._claims)
        return -sum(each for each in self.net.values() if each < 0) >= owed

    def _rents(
        self, holder: str, claims: Sequence[Declaration], stakes: Sequence[int | None]
    ) -> dict[str, list[int]]:
        """By account that was closed, opened or resized: what that may have given the holder."""
        if self.token != SOL:
            return {}
        players = {each.player for each in claims}
        rents, allowance = {}, _MOST_RENT * self.signed(holder)
        for account, net in self.net.items():
            # One that was opened and closed in the same transaction shows no change.
            change = self._changes.get(account)
            lasting = change.before and change.after if change else net >= 0
            if account == holder or (lasting and account not in players):
                continue
            amounts = [each for e in (0, *stakes) if (each := abs(net) - (e or 0)) > 0]
            if net < 0:
                rents[account] = amounts
            elif amounts := [each for each in amounts if each <= allowance]:
                rents[account] = [-each for each in amounts]
                allowance -= min(amounts)
        return rents

    def _strays(self, own: set[str]) -> list[int]:
        """Gains that no listed transfer explains, of accounts that the casino could not reach."""
        reached = self.given | own
        return [net for account, net in self.net.items() if account not in reached]

    def _unread(self, holder: str) -> set[str]:
        """The programs that were given one of the holder's accounts outside the casino's calls."""
        own = self.accounts_of(holder)
        return {each.program for each in self._outside if own.intersection(each.accounts)}

    def _may_have_spent(self, holder: str) -> bool:
        """Whether the holder could have moved money on, with no program that hides how."""
        return self.signed(holder) and self._unread(holder) <= {*NATIVE}

    def _passed_on(self, holder: str) -> bool:
        """Whether the holder sent just so much to others as the casino's accounts lack."""
        own = self.accounts_of(holder)
        lacking = -sum(self.net[each] for each in self.given | own)
        return self._may_have_spent(holder) and sum(self._strays(own)) == lacking > 0

    def _by_casino_alone(self, claims: Sequence[Declaration]) -> bool:
        operators = {key for each in claims if each.rule for key in each.rule.operators}
        return bool(operators) and operators.issuperset(self._signers)

    def _doubt(self, holder: str, claims: Sequence[Declaration], shortfall: int) -> Doubt | None:
        own, unread = self.accounts_of(holder), self._unread(holder)
        strays = self._strays(own)
        meddled = bool(unread) and not self._by_casino_alone(claims)
        if shortfall < 0:
            return "surplus" if meddled or sum(min(0, e) for e in strays) <= shortfall else None
        # Only the System program can debit the fee payer, and what it moved has been undone.
        guarded = self.token == SOL and holder == self._signers[0]
        gave_up = -sum(self.net[each] for each in self.given - own) - self.gain(holder) >= shortfall
        if meddled and (gave_up or not guarded or unread & {self._program, *NATIVE}):
            return "meddled"
        elsewhere = 0 if self._passed_on(holder) else sum(max(0, each) for each in strays)
        if self.signed(holder) and elsewhere >= shortfall:
            return "meddled"
        swept = (e for step in self._outside if step.program in unread for e in step.accounts)
        if self._program in unread and any(self.net[each] >= shortfall for each in swept):
            return "meddled"  # Credited, and claimed by another of the casino's instructions.
        players = {each.player for each in claims}
        for account, change in self._changes.items():
            opened = self.token == SOL and not change.before and _is_rent(shortfall)
            if account not in own and change.gain == shortfall and (opened or account in players):
                return "rent"
        return None


def _is_rent(lamports: int) -> bool:
    return (
        _RENT_PER_BYTE * _HEADER_BYTES <= lamports <= _MOST_RENT and not lamports % _RENT_PER_BYTE
    )


def _sums(choices: Iterable[Collection[int]]) -> set[int]:
    """Of at most one amount from each choice."""
    sums = {0}
    for amounts in choices:
        if len(sums) < _MOST_SUMS:
            sums |= {total + each for total in sums for each in amounts}
    return sums
