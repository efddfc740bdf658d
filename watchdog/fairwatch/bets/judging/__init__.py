"""Run every check that one bet allows. Each judges one link, so one fault gives one finding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import cast

from msgspec.structs import asdict, replace

from fairwatch.bets.judging.money import PLINKO_RISKS, check_money
from fairwatch.bets.judging.seeds import SWAPPED, Keyring, as_typed, misshapen_seed
from fairwatch.bets.judging.series import check_run
from fairwatch.bets.judging.sheet import DOUBLE_PRECISION, Sheet, is_rounding_of, last_place
from fairwatch.bets.model import (
    CATALOG,
    HIDDEN_CARD,
    Bet,
    Derived,
    cut,
    duel_key,
    need,
    outcomes,
    show,
)
from fairwatch.bets.sentences import both, say
from fairwatch.games import duel, paytables, stake
from fairwatch.games._common import WORD_RANGE, words

_CHECK_BY_GAME = {"mines": "board_mismatch", "crash": "crash_point_mismatch"}
# How far a few operations on doubles can stray, before a result is cut to its decimals.
_DOUBLE_ERROR = Fraction(1, 10**15)
_DAMAGED_SEED = re.compile(r"\d[.,]\d+E\+\d+|.*\ufffd.*|#NAME\?")
# With these counts of mines, one board in 25 fits by chance.
_ONE_ODD_TILE = (1, 24)
_COUNTED_FROM_ONE = "It fits if you counted the tiles from 1. Count them from 0, row by row."
_RETYPED = "a spreadsheet seems to have rewritten the client seed. Import that column as text."

_UNTIED = (
    "the result does not follow from this seed, and no hash ties the seed to the casino. Was the "
    "hash pasted as the seed? Give both."
)

# Two clocks are compared, the casino's and drand's.
_CLOCK_SLACK_MS = 3000


def check_result(sheet: Sheet) -> None:
    bet = sheet.bet
    derived = outcomes(bet)
    fitting = [reading for reading, result in derived.items() if _fits(bet, result)]
    miscounted = False
    if not fitting and (renumbered := _renumbered(bet)):
        fitting = [reading for reading, result in derived.items() if _fits(renumbered[0], result)]
        miscounted = bool(fitting) and not _accept_renumbered(sheet, *renumbered)
    if fitting and not miscounted:
        sheet.fits = bet.commitment is not None or None
        exact = derived.get("")
        if isinstance(exact, Fraction) and isinstance(bet.outcome, Decimal):
            # The bet is settled by the true result, and not by one that doubles cut a cent short.
            sheet.bet = replace(bet, outcome=max(bet.outcome, cut(exact)))
        sheet.readings = fitting if bet.scheme == "cloudbet-mines" else []
        return
    expected = "; ".join(f"{name} {show(result)}".strip() for name, result in derived.items())
    observed = show(bet.outcome)
    mistake = _mistake(bet, derived)
    nonce_note = _nonce_note(bet) or _COUNTED_FROM_ONE * miscounted
    if bet.editable and (misread := _misread(bet, next(iter(derived.values())))):
        sheet.bet = replace(bet, outcome=None)
        sheet.suspect_input(misread)
    elif mistake:
        sheet.suspect_input(mistake)
    elif bet.editable and bet.commitment is None:
        sheet.suspect_input(nonce_note or misshapen_seed(bet) or _UNTIED)
    elif not CATALOG[bet.scheme].confirmed:
        why = "This scheme's description can be read in several ways, and none is confirmed."
        sheet.doubt(expected, observed, both(why, nonce_note))
    elif _fits_older_limbo(bet):
        sheet.doubt(expected, observed, "It fits a formula that Stake may have used before 2024.")
    elif bet.hands and _same_cards(bet, derived[""]):
        sheet.doubt(expected, observed, "The cards are right, but not in the order that we assume.")
    else:
        unproven = "With no commitment, check that the seed is this bet's."
        detail = both(nonce_note, "" if bet.commitment else unproven) or None
        sheet.fail(_CHECK_BY_GAME.get(bet.game, "result_mismatch"), expected, observed, detail)
        sheet.fits = bool(nonce_note)


def _misread(bet: Bet, derived: Derived) -> str | None:
    """A hint, if what was typed as the result is something else that the casino showed."""
    declared, terms = bet.outcome, bet.terms
    if bet.game == "plinko" and isinstance(declared, int) and terms.rows:
        slot = derived.count("R") if isinstance(derived, str) else derived
        risks = [
            risk for risk in PLINKO_RISKS if terms.risk == risk or terms.risk not in PLINKO_RISKS
        ]
        pays = {paytables.stake_plinko(terms.rows, risk)[cast(int, slot)] for risk in risks}
        if declared > terms.rows or (declared in pays and bet.multiplier in (None, declared)):
            return "this looks like Plinko's multiplier. Give its slot, counted from 0 at the left."
    if not isinstance(declared, tuple | str) or not isinstance(derived, tuple | str):
        return None
    if len(declared) != len(derived):
        hint = (
            "the result lists {listed} items, and this game has {n}. List them all, and no others."
        )
        return say(hint, listed=len(declared), n=len(derived))
    if bet.mines_implied and bet.game == "mines":
        safe = tuple(tile for tile in range(25) if tile not in declared)
        inverse = replace(bet, outcome=safe, terms=replace(terms, mines=len(safe)))
        if len(declared) in _ONE_ODD_TILE or _derives(inverse):
            return "these may not be all the mines. Give their number, and list every one."
    return None


def _renumbered(bet: Bet) -> tuple[Bet, str] | None:
    """The bet in its scheme's numbering, if a person wrote the other one, and a note to say so."""
    game, picks = bet.game, bet.terms.picks
    if not bet.editable or game not in ("mines", "keno") or not isinstance(bet.outcome, tuple):
        return None
    step, how = {
        "duel-keno": (1, "the numbers fit as 0 to 39, each one less than Duel's 1 to 40."),
        "stake-keno": (-1, "the numbers fit as on the screen, 1 to 40. Archives use 0 to 39."),
    }.get(bet.scheme, (-1, "the tiles fit when counted from 1 to 25, and not from 0 to 24."))
    terms = replace(bet.terms, picks=picks and tuple(pick + step for pick in picks))
    return replace(bet, terms=terms, outcome=tuple(int(n) + step for n in bet.outcome)), how


def _accept_renumbered(sheet: Sheet, other: Bet, how: str) -> bool:
    # One tile that is off by one is as likely a cheat, unless the record has a tile 25.
    if other.terms.mines in _ONE_ODD_TILE and "24" not in show(other.outcome).split():
        return False
    sheet.bet, sheet.hint = other, how
    if -1 in (other.terms.picks or ()):
        sheet.bet = replace(other, terms=replace(other.terms, picks=None))
        sheet.suspect_input("the result is counted from 1 and the picks from 0. Count both from 0.")
    return True


def _fits(bet: Bet, derived: Derived) -> bool:
    declared = bet.outcome
    if isinstance(declared, Decimal) and isinstance(derived, Decimal | Fraction):
        return _number_fits(bet, declared, derived)
    if isinstance(declared, int) and isinstance(derived, str):
        return declared == derived.count("R")
    if not isinstance(declared, tuple) or not isinstance(derived, tuple):
        return declared == derived
    if bet.game != "blackjack":
        # Duel's order is not reproducible, and a screen shows none.
        typed = bet.editable and bet.terms.mines not in _ONE_ODD_TILE
        as_set = typed or bet.operator == "duel" or [*declared] == sorted(declared)
        return sorted(declared) == sorted(derived) if as_set else declared == derived
    if (bet.hands or 1) > 1:
        return _same_cards(bet, derived)
    return len(declared) == len(derived) and all(
        card in (dealt, HIDDEN_CARD) for card, dealt in zip(declared, derived, strict=True)
    )


def _number_fits(bet: Bet, declared: Decimal, derived: Decimal | Fraction) -> bool:
    if declared == (cut(derived) if isinstance(derived, Fraction) else derived):
        return True
    # Some calculators show what a result was before it was raised to 1.00. It loses either way.
    if derived == 1 and Decimal("0.99") <= declared < 1 and bet.game != "dice":
        return True
    exact, places = derived, 2
    if bet.scheme == "duel-limbo":
        inputs = duel_key(bet.server_seed or ""), bet.client_seed or "", bet.nonce or 0
        exact, places = Fraction(WORD_RANGE, words(duel.digest(*inputs))[0] + 1), 6
    if isinstance(exact, Fraction) and declared >= 1:
        # On the edge of a cent, a browser's doubles can fall on either side of it.
        strayed = (exact * (1 + side * _DOUBLE_ERROR) for side in (-1, 1))
        if Fraction(declared) * 10**places in (int(value * 10**places) for value in strayed):
            return True
    error = abs(Fraction(declared) - Fraction(derived))
    is_double = bet.operator in ("stake", "guide")
    return is_double and error <= DOUBLE_PRECISION * Fraction(derived)


def _same_cards(bet: Bet, derived: Derived) -> bool:
    if not isinstance(bet.outcome, tuple) or not isinstance(derived, tuple):
        return False
    return set(Counter(bet.outcome) - Counter(derived)) <= {HIDDEN_CARD}


def _fits_older_limbo(bet: Bet) -> bool:
    inputs = bet.server_seed or "", bet.client_seed or "", bet.nonce or 0
    return bet.scheme == "stake-limbo" and _fits(bet, stake.limbo(*inputs, grid=10**8))


def _derives(bet: Bet) -> bool:
    try:
        return any(_fits(bet, result) for result in outcomes(bet).values())
    except ValueError:
        return False


def _nonce_note(bet: Bet) -> str:
    """A casino that skips a nonce would look the same, so this explains and does not excuse."""
    for nonce in () if bet.nonce is None else (bet.nonce - 1, bet.nonce + 1):
        if nonce >= 0 and _derives(replace(bet, nonce=nonce)):
            return say(
                "Nonce {nonce} gives this result: if you typed the nonce, it is off by one.",
                nonce=nonce,
            )
    return ""


def _mistake(bet: Bet, derived: dict[str, Derived]) -> str | None:
    if _is_shortened(bet, derived.get("")):
        return "the result fits only as far as it is written. Give it with all its decimals."
    if bet.editable and _DAMAGED_SEED.fullmatch(bet.client_seed or ""):
        return _RETYPED
    if bet.editable and bet.client_seed == "" and bet.game != "crash":
        return "the client seed is empty, and the result does not fit an empty one. Fill it in."
    return next((hint for hint, other in _corrections(bet) if _derives(other)), None)


def _is_shortened(bet: Bet, exact: Derived) -> bool:
    declared, operator, game = bet.outcome, bet.operator, bet.game
    if not (bet.editable and isinstance(declared, Decimal)):
        return False
    # Stake shows two decimals and cuts off the rest, so a result that short must match.
    may_be_longer = operator == "guide" or (
        last_place(declared) < Fraction(1, 100) if operator == "stake" else game == "limbo"
    )
    return (
        may_be_longer
        and isinstance(exact, Decimal | Fraction)
        and is_rounding_of(declared, Fraction(exact), least_digits=3)
    )


def _retyped_from(bet: Bet) -> list[str]:
    """What a spreadsheet may have turned into this client seed."""
    client = bet.client_seed or ""
    # One of several other seeds would often give a Plinko slot by chance.
    if not bet.editable or bet.game == "plinko":
        return []
    if client in ("TRUE", "FALSE"):
        return [client.lower(), client.title()]
    return ["0" * count + client for count in range(1, 5)] if client.isdecimal() else []


def _corrections(bet: Bet) -> Iterator[tuple[str, Bet]]:
    """Yield what the record would be without each usual mistake."""
    seed, client = bet.server_seed or "", bet.client_seed or ""
    if bet.commitment is None:
        yield SWAPPED, replace(bet, server_seed=client, client_seed=seed)
        yield "the result fits the seed in lower case.", replace(bet, server_seed=seed.lower())
    if bet.scheme == "guide-dice":
        yield "the roll fits guide-dice-hmac.", replace(bet, scheme="guide-dice-hmac")
    yield from ((_RETYPED, replace(bet, client_seed=original)) for original in _retyped_from(bet))
    spellings = {
        "without the spaces around it": client.strip(),
        "with its accents composed": unicodedata.normalize("NFC", client),
        "with its accents decomposed": unicodedata.normalize("NFD", client),
        "without what copying added to it": as_typed(client),
        "in lower case": client.lower() if re.fullmatch(r"[0-9A-F]{8,}", client) else client,
    }
    # Phones and spreadsheets add capitals. Another seed too often gives the same Plinko slot.
    if bet.editable and not isinstance(bet.outcome, int):
        spellings["in lower case"] = client.lower()
        spellings["with a small first letter"] = client[:1].lower() + client[1:]
    with suppress(UnicodeError):
        spellings["with its encoding repaired"] = client.encode("cp1252").decode()
    for how, spelling in spellings.items():
        if spelling != client:
            hint = say("the result fits the client seed {how}. Copy the seed exactly.", how=how)
            yield hint, replace(bet, client_seed=spelling)


def judge(bet: Bet, keyring: Keyring) -> Sheet:
    """Raise ValueError if the record lacks what its scheme needs, or is out of range."""
    sheet, operator = Sheet(bet), bet.operator
    if bet.active:
        return sheet
    has_seed = keyring.check(sheet)
    if operator == "6proclub":
        check_run(sheet)
        return sheet
    salt = stake.CRASH_SALT
    if bet.commitment == stake.CRASH_CHAIN_END and bet.client_seed not in (None, "", salt):
        sheet.suspect_input(
            say("this chain's salt is {salt}. Give that as the client seed.", salt=salt)
        )
    elif bet.scheme == "stake-crash" and not bet.editable:
        # An archive declares no crash point, so the bet is settled against the derived one.
        if has_seed and bet.server_seed:
            sheet.bet = replace(bet, outcome=cut(stake.crash(bet.server_seed)))
    else:
        need(bet.outcome, "outcome")
        if has_seed:
            check_result(sheet)
    _check_terms(sheet)
    if bet.scheme == "duel-crash":
        _check_drand(sheet)
    if sheet.verdict == "mismatch":
        return sheet
    if operator in ("stake", "duel"):
        check_money(sheet)
    else:
        sheet.not_run.append("payout")
    return sheet


def _check_terms(sheet: Sheet) -> None:
    requested, settled = sheet.bet.requested, asdict(sheet.bet.terms)
    for name, asked in asdict(requested).items() if requested else ():
        given = settled[name]
        if isinstance(asked, tuple) and isinstance(given, tuple):
            asked, given = tuple(sorted(asked)), tuple(sorted(given))
        if asked is not None and asked != given:
            # A risk level is text from the file, which is never printed.
            shown = [None if name == "risk" else show(value) for value in (asked, given)]
            detail = say("They differ in: {name}.", name=name)
            sheet.fail("terms_mismatch", shown[0], shown[1], detail)
            return


def _check_drand(sheet: Sheet) -> None:
    bet = sheet.bet
    sheet.not_run.append("drand signature")
    if bet.drand_round is None or bet.placed_at_ms is None:
        sheet.not_run.append("drand timing")
        return
    published_ms = 1000 * duel.drand_time(bet.drand_round)
    times = (
        say("a bet before Unix time {time}", time=published_ms // 1000),
        str(bet.placed_at_ms // 1000),
    )
    if bet.placed_at_ms >= published_ms + _CLOCK_SLACK_MS:
        sheet.fail("order_violation", *times)
    elif bet.placed_at_ms >= published_ms:
        sheet.doubt(*times, "The bet follows its drand round by less than clocks can differ.")
