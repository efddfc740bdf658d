"""Run every check that one bet allows. Each judges one link, so one fault gives one finding."""

from msgspec.structs import asdict, replace

from fairwatch.bets.judging.money import check_money
from fairwatch.bets.judging.odds import check_run
from fairwatch.bets.judging.results import check_result
from fairwatch.bets.judging.seeds import Keyring
from fairwatch.bets.judging.sheet import Sheet
from fairwatch.bets.model import Bet
from fairwatch.bets.schemes import CATALOG, cut, need, show
from fairwatch.bets.sentences import say
from fairwatch.games import duel, stake

# Two clocks are compared, the casino's and drand's.
_CLOCK_SLACK_MS = 3000


def judge(bet: Bet, keyring: Keyring) -> Sheet:
    """Raise ValueError if the record lacks what its scheme needs, or is out of range."""
    sheet, operator = Sheet(bet), CATALOG[bet.scheme].operator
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
    if any(each.severity == "critical" for each in sheet.findings):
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
            shown = [None if name == "risk" else show(each) for each in (asked, given)]
            sheet.fail(
                "terms_mismatch", shown[0], shown[1], say("They differ in: {name}.", name=name)
            )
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
