"""Values as people read them, and as JSON."""

import pytest

from fairwatch.chain.keys import from_base58
from fairwatch.cli.terminal import with_unit
from fairwatch.model.findings import Facts
from fairwatch.model.values import Amount, Count, Edge, Multiplier, Share, Slot, Tiles, Time, say
from fairwatch.text.plain import plain
from fairwatch.text.wording import Wording
from tests.engine.scenarios import SETTLE, START
from tests.support import data
from tests.support.one_shot import gamba_casino, gamba_game
from tests.support.rounds import landed

ENGLISH, SPANISH = Wording("en"), Wording("es")
SOL = "So11111111111111111111111111111111111111112"


def spaced(text):
    return text.replace("\N{NO-BREAK SPACE}", " ")


@pytest.mark.parametrize(
    ("value", "exact", "english", "spanish"),
    [
        (Multiplier(23_293), "23293", "2.32×", "2,32×"),
        (Multiplier(19_999), "19999", "1.99×", "1,99×"),
        (Amount(22_400_000_000, SOL), "22400000000", "22.4 SOL", "22,4 SOL"),
        (Amount(1, SOL), "1", "0.000000001 SOL", "0,000000001 SOL"),
        (Amount(1), "1", "1 base unit", "1 unidad mínima"),
        (Amount(490_429, "another"), "490429", "490,429 base units", "490.429 unidades mínimas"),
        (Edge(150), "150 bps", "1.5%", "1,5 %"),
        (Share(0.0658), "6.6%", "6.6%", "6,6 %"),
        (Slot(400_000_123), "400000123", "400000123", "400000123"),
        (Tiles(0b100), "tile 2", "tile 2", "casilla 2"),
        (Tiles(0b110), "tiles 1, 2", "tiles 1, 2", "casillas 1, 2"),
        (Tiles(0), "no tiles", "no tiles", "ninguna casilla"),
        (say("mines.terms.count", n=Count(1)), "1 mine", "1 mine", "1 mina"),
        (say("mines.terms.count", n=Count(3)), "3 mines", "3 mines", "3 minas"),
        (
            Time(86_400 + 61),
            "1970-01-02 00:01 UTC",
            "2 Jan 1970, 00:01:01 UTC",
            "2 ene 1970, 00:01:01 UTC",
        ),
    ],
)
def test_a_value_in_each_form(value, exact, english, spanish):
    shown = [spaced(each.value(value)) for each in (ENGLISH, SPANISH)]
    assert [plain(value), *shown] == [exact, english, spanish]


def test_a_key_with_no_text_still_says_its_values():
    lost = say("plugin.typo", slot=Slot(7))
    assert str(lost) == SPANISH.value(lost) == "typo (slot: 7)"


def test_the_largest_amounts_keep_every_digit():
    units = (2**64 - 1) ** 2
    assert ENGLISH.value(Amount(units)) == f"{units:,} base units"
    assert spaced(ENGLISH.value(Amount(units, SOL))) == f"{units // 10**9:,}.{units % 10**9} SOL"


def test_multipliers_that_differ_never_look_alike():
    assert ENGLISH.facts(Facts(Multiplier(23_293), Multiplier(46_586)))[:2] == ("2.32×", "4.65×")
    near = Facts(Multiplier(23_293), Multiplier(23_294))
    assert ENGLISH.facts(near)[:2] == ("2.3293×", "2.3294×")


def test_numbers_for_pages_and_charts():
    assert (ENGLISH.number(-1234.5, 1), SPANISH.number(-1234.5, 1)) == ("−1,234.5", "−1.234,5")
    assert (ENGLISH.number(-0.01, 1), ENGLISH.percent(-0.0001)) == ("0.0", "0.0%")
    briefly = [*map(ENGLISH.brief, (0, 0.25, 120, 999.9, -25_340_000))]
    assert briefly == ["0", "0.25", "120", "1K", "−25.3M"]
    assert [*map(ENGLISH.brief_percent, (0.00005, 0.9854))] == ["0.005%", "98.5%"]
    assert [*map(ENGLISH.duration, (-5, 600, 3 * 86_400))] == ["0 sec", "10 min", "3 days"]


def test_the_terminal_shows_the_exact_value_and_its_unit():
    assert [*map(with_unit, (Multiplier(23_293), Amount(5)))] == ["23293 (2.3293×)", "5"]


def test_json_has_typed_values_with_integers_as_text():
    (finding,) = data.audit(landed(START, SETTLE, SETTLE))["findings"]
    assert finding["facts"]["expected"] == {"type": "phrase", "key": "close.one", "values": {}}
    assert Tiles(0b110).to_json() == {"type": "tiles", "tiles": [1, 2]}
    assert Multiplier(2**63).to_json() == {"type": "multiplier", "bps": "9223372036854775808"}


@pytest.mark.parametrize(("short", "check"), [(5000, "payout_mismatch"), (1, "rule_unconfirmed")])
def test_an_amount_names_the_token_that_its_event_does(short, check):
    game = gamba_game(0, bet=(10_000,), payout=-short).replace(bytes(96), from_base58(SOL) * 3, 1)
    (finding,) = data.audit(landed(game), gamba_casino())["findings"]
    assert finding["check"] == check
    assert finding["facts"]["expected"] == {"type": "amount", "units": "1000001", "token": SOL}
    assert finding["facts"]["observed"]["units"] == str(1_000_001 - short)
