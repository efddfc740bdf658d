"""A described game is not spoken of as Mines, and its keys and amounts are as people know them."""

import re

import pytest

from fairwatch.casinos.described.functions import FUNCTIONS
from fairwatch.casinos.described.verdicts import brief
from fairwatch.chain.keys import to_base58
from fairwatch.engine.offline import OfflineAudit
from fairwatch.engine.tokens import Tokens, TokenSettings
from fairwatch.model.findings import Finding
from fairwatch.model.rounds import WRAPPED_SOL
from fairwatch.text.plain import message_of
from tests.described import programs
from tests.described.programs import MINT, Ledger, event, played
from tests.described.test_shipped import parsed
from tests.support.data import write_lines
from tests.support.service import fairwatch

FOREIGN = re.compile(r"\b(IDL|[Mm]ines?|picks?|tiles?|boards?)\b")


def test_a_report_has_no_word_of_mines_or_an_idl(tmp_path):
    ledger = Ledger("degen_roulette")
    programs.degen_roulette(ledger, 4, None)
    ledger.send("surprise", logs=[event("Surprise")])
    saved, html = write_lines(tmp_path / "saved", ledger.transactions), tmp_path / "report.html"
    printed = fairwatch("report", saved, "--description", "degen_roulette", "--html", html).stdout
    page = re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", html.read_text())
    assert "Correct the description" in page
    assert FOREIGN.findall(printed + page) == []
    assert not FOREIGN.search(message_of(Finding(check="terms_mismatch", game="degen_roulette")))


def test_decimals_come_from_the_transactions():
    ledger = played(programs.spinx, 1)
    for side in ("preTokenBalances", "postTokenBalances"):
        ledger.transactions[-1]["meta"][side][0]["uiTokenAmount"]["decimals"] = 7
    tokens = Tokens.of(ledger.casino, TokenSettings())
    assert tokens.get(to_base58(MINT)) is None
    ledger.casino.reader.transaction(parsed(ledger.transactions[-1]))
    assert tokens.get(to_base58(MINT)).decimals == 7


def test_a_key_that_a_description_spells_is_shown_in_base58():
    assert brief(FUNCTIONS["unbase58"].run(WRAPPED_SOL.encode())) == WRAPPED_SOL


@pytest.mark.parametrize(("seconds", "by"), [(3599, "operator"), (3600, "timeout")])
def test_degen_roulette_times_out_after_an_hour_however_slow_the_slots(seconds, by):
    ledger = Ledger("degen_roulette")
    programs.degen_roulette(ledger, 4, None)
    start, refund = ledger.transactions
    refund |= {"slot": start["slot"] + 7000, "blockTime": start["blockTime"] + seconds}
    offline = OfflineAudit(ledger.casino)
    for each in ledger.transactions:
        offline.add(ledger.casino.reader.transaction(parsed(each)))
    offline.close()
    assert [each.play.voided_by for each in offline.rounds()] == [by]
