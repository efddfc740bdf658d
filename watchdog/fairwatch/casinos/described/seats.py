"""Who bet in a round whose key names no player, who won it, and whom a fault in it harms."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from fairwatch.casinos.described.schema import MONEY_CHECKS, RESULT_CHECKS
from fairwatch.casinos.described.verdicts import Working, gravest
from fairwatch.chain.keys import address_of
from fairwatch.model.game import Bound
from fairwatch.model.rounds import Money, Round, Seat
from fairwatch.model.sheet import Sheet

_WALLET_FIELDS = ("player", "wallet", "user", "bettor")
# A result that is a wallet may as well be the loser, so the description must call it a win.
_WIN = re.compile(r"(?<![a-z])(win|won|winner|winning)(?![a-z])")


def note_seats(round_: Round, money: Money, working: Working, sheet: Sheet) -> None:
    """After the rules."""
    moments = working.description.moments
    wallets = {_wallet(e): None for e in working.own if moments[e.kind].role == "bet"}
    # Shares that leave out a bettor would be wrong for all the others.
    whole = "" not in wallets
    wallets.pop("", None)
    if whole and len(wallets) == 1:
        round_.claimant = min(wallets)
        round_.seats = (Seat(round_.claimant, money.stake, money.payout),)
        return
    stakes = _stakes(working) if whole and wallets else {}
    if not money.stake or sum(stakes.get(each, 0) for each in wallets) != money.stake:
        stakes = {}
    named, rightful = next(_winners(working, sheet, {*wallets}), ("", ""))
    for wallet in wallets:
        stake, won = stakes.get(wallet), wallet == named if named else None
        payout = None if won is None else money.payout if won else 0
        share = stake / money.stake if stake and money.stake and named in wallets else None
        round_.seats += (Seat(wallet, stake, payout, won, share),)
    round_.claimant = _short_claimant(working, sheet) or rightful


def _wallet(bound: Bound) -> str:
    named = (_address(bound.data.fields.get(name)) for name in _WALLET_FIELDS)
    return next(filter(None, named), bound.payer)


def _address(value: object) -> str:
    return address_of(bytes(value)) if isinstance(value, bytes) and len(value) == 32 else ""


def _stakes(working: Working) -> dict[str, int]:
    """A wallet's stake is what the round's would be if nobody else had played."""
    description = working.description
    by_wallet: defaultdict[str, list[Bound]] = defaultdict(list)
    for each in working.events if "stake" in description.facts else ():
        by_wallet[_wallet(each) if description.moments[each.kind].many else ""].append(each)
    common = by_wallet.pop("", [])
    alone = {e: Working(description, common + own, None, []) for e, own in by_wallet.items()}
    stakes = {wallet: each.facts["stake"] for wallet, each in alone.items()}
    return {wallet: e for wallet, e in stakes.items() if isinstance(e, int) and 0 <= e < 2**64}


def _winners(working: Working, sheet: Sheet, wallets: set[str]) -> Iterator[tuple[str, str]]:
    """As declared, and by right. The second is empty if it is another, and we cannot tell who."""
    if not working.closes or working.voided:
        return
    description = working.description
    disproved = any(each.name in RESULT_CHECKS for each in sheet.failures)
    for rule in description.rules:
        about_it = rule.check in RESULT_CHECKS and rule.relation == "equals" and not rule.each
        if about_it and _WIN.search(json.dumps([rule.name, rule.declared])):
            trial = gravest(working.trials(rule))
            named, derived = _address(trial.declared), _address(trial.expected)
            if named and derived in wallets:
                rightful = "" if working.telling_slots else derived
                yield named, rightful if disproved else named
    named = _address(working.facts.get("result"))
    if named in wallets and _WIN.search(description.document.round.result or ""):
        yield named, "" if disproved else named


def _short_claimant(working: Working, sheet: Sheet) -> str:
    """Where a rule on each claim failed, the wallet of that claim."""
    failed = {each.event for each in sheet.failures if each.name in MONEY_CHECKS}
    repeated = {rule.each for rule in working.description.rules}
    return next((_wallet(e) for e in working.own if e.kind in repeated and e.event in failed), "")
