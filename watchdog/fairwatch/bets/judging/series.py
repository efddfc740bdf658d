"""Checks across bets: nonces that repeat or are missing, and Crash seeds that come back."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from fairwatch.bets.judging.sheet import Sheet
from fairwatch.bets.model import Bet, Skipped
from fairwatch.bets.report import Finding
from fairwatch.bets.schemes import CATALOG
from fairwatch.bets.sentences import say

_MAX_GAPS_LISTED = 10


class Series:
    def __init__(self) -> None:
        self._first_use: dict[tuple[object, ...], Bet] = {}
        self._nonces: defaultdict[tuple[str, str, str | None], set[int]] = defaultdict(set)
        self._games: dict[tuple[str, str, str | None], str] = {}

    def check(self, sheet: Sheet) -> None:
        bet, operator = sheet.bet, CATALOG[sheet.bet.scheme].operator
        seed = bet.commitment or bet.server_seed
        if seed is not None and bet.scheme == "duel-crash":
            first = self._first_use.setdefault((bet.scheme, seed), bet)
            if _crash_round(first) != _crash_round(bet):
                sheet.fail(
                    "seed_reuse", detail=say("The other round is at {source}.", source=first.source)
                )
        if seed is None or bet.nonce is None:
            return
        # How 6proclub steps its nonces is not known, and each of its games hashes its own token.
        has_one_counter = operator != "6proclub"
        if has_one_counter and bet.commitment:
            self._nonces[operator, bet.commitment, bet.client_seed].add(bet.nonce)
            self._games.setdefault((operator, bet.commitment, bet.client_seed), bet.scheme)
        scope = operator if bet.id and has_one_counter else bet.scheme
        first = self._first_use.setdefault((scope, seed, bet.client_seed, bet.nonce), bet)
        if first is not bet and (bet.id is None or bet.id != first.id):
            # Without ids, a record may be a what-if from a calculator. 6proclub has none.
            are_two_bets = bet.id is not None or not has_one_counter
            check = "nonce_repeat" if are_two_bets else "nonce_shared"
            sheet.fail(check, detail=say("The other is at {source}.", source=first.source))

    def skip(self, bet: Skipped) -> None:
        if bet.commitment and bet.nonce is not None:
            self._nonces["stake", bet.commitment, bet.client_seed].add(bet.nonce)

    def gaps(self) -> Iterator[Finding]:
        """One finding for each pair of seeds. A history need not begin at nonce 0."""
        for pair, game in self._games.items():
            nonces = sorted(self._nonces[pair])
            gaps = [(low + 1, high - 1) for low, high in pairwise(nonces) if high - low > 1]
            if not gaps:
                continue
            listed = [str(low) if low == high else f"{low}-{high}" for low, high in gaps]
            more = " and more" * (len(gaps) > _MAX_GAPS_LISTED)
            low, high, commitment = nonces[0], nonces[-1], pair[1][:8]
            shown = ", ".join(listed[:_MAX_GAPS_LISTED])
            yield Finding(
                check="nonce_gap",
                game=game,
                expected=say(
                    "{n:,} bets, nonces {low} to {high}", n=high - low + 1, low=low, high=high
                ),
                observed=say("{n:,} bets", n=len(nonces)),
                detail=say(
                    "Commitment {commitment} lacks {shown}{more}.",
                    commitment=commitment,
                    shown=shown,
                    more=more,
                ),
            )


def _crash_round(bet: Bet) -> tuple[object, ...]:
    return bet.round, bet.drand_round, bet.drand_signature
