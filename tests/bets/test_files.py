"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import io
import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairwatch.bets import audit_files, audit_records
from fairwatch.errors import FairwatchError
from tests.bets.records import (
    ACCOUNT,
    IP,
    SEED,
    STAKE_HASH,
    dice_entry,
    flat_dice,
    mines_entry,
    stake_roll,
    verdicts,
)

BETS = [flat_dice(nonce) for nonce in range(1998, 2003)]
NUMBERS = ("outcome", "target", "amount", "payout")


def table(delimiter=",", header=str, **by_column):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerow(map(header, BETS[0]))
    writer.writerows([by_column.get(name, str)(v) for name, v in bet.items()] for bet in BETS)
    return text.getvalue()


def numbers(change):
    return dict.fromkeys(NUMBERS, change)


def german(number):
    return f"{float(number):,.2f}".translate(str.maketrans(".,", ",."))


@pytest.fixture
def audited(tmp_path):
    def audit(content, **options):
        path = tmp_path / "bets"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return audit_files([path], **options)

    return audit


SAVED = {
    "csv": table(),
    "tabs": table("\t"),
    "decimal commas": table(";", **numbers(lambda each: each.replace(".", ","))),
    "quoted decimal commas": table(",", **numbers(lambda each: each.replace(".", ","))),
    "german thousands": table(";", nonce=lambda n: german(n)[:-3], **numbers(german)),
    "english thousands": table(nonce="{:,}".format, **numbers(lambda n: f"${float(n):,.2f}")),
    "headers in words": table(header=lambda name: f" {name.replace('_', ' ').title()} "),
    "flattened json": table(header=lambda name: f"params.{name}" if name == "amount" else name),
    "capitals": table(scheme=str.upper, server_seed=str.upper, commitment=str.upper),
    "title and empty rows": "[My bets], 2026\n\n" + table().replace("\r\n", "\r\n,,,\r\n\r\n"),
    "excel's hint": "sep=;\r\n" + table(";"),
    "totals and comments": f"```\n{table()}# May\nTotal,,,,,,,,6252.5,5002\n```\n",
    "a space after each delimiter": table("|").replace("|", "| "),
    "json from a chat": f"```json\n// May\n{json.dumps(BETS)}\n```",
    "a bet sorted above the header": "\n".join(
        table().splitlines()[at] for at in (3, 0, 1, 2, 4, 5)
    ),
    "old mac": table().replace("\r\n", "\r"),
    "two files joined": table() + "\ufeff" + table(),
    "bom": table().encode("utf-8-sig"),
    "utf-16": table("\t").encode("utf-16"),
    "utf-16 with no bom": json.dumps(BETS).encode("utf-16-be"),
    "json": json.dumps(BETS, indent=2),
    "wrapped json": json.dumps({"bets": BETS}),
    "bets under two names": json.dumps(
        {"bets": BETS[:2], "older": BETS[2:], "log": [{"at": 1}, 2]}
    ),
    "json lines": "\r\n\r\n".join(map(json.dumps, BETS)).encode("utf-8-sig"),
}


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_result(audited, form):
    report, clean = audited(SAVED[form]), audit_records(BETS)
    assert (report.unreadable, report.findings, report.hints) == ([], [], [])
    assert (verdicts(report), report.returns) == ({"verified": 5}, clean.returns)


@pytest.mark.parametrize("client", ["007", "1e5", "1.50", "", "null", " a ", "A\tb\nc"])
def test_a_client_seed_is_kept_as_written(audited, client):
    text = io.StringIO()
    bet = flat_dice(1, client)
    csv.writer(text).writerows([bet, bet.values()])
    assert verdicts(audited(text.getvalue())) == {"verified": 1}


def test_a_client_seed_that_json_holds_as_a_number_is_not_retyped(audited):
    text = json.dumps(flat_dice(1, "1.50")).replace('"1.50"', "1.50")
    assert verdicts(audited(text)) == {"verified": 1}


def test_an_archive_that_other_programs_rewrote_accuses_nobody():
    entry = mines_entry(1)
    state = entry["data"]["stateMines"]
    state["_mines"] = [float(each) for each in state["_mines"]]
    del entry["data"]["gameName"]
    assert verdicts(audit_records([entry], seeds=[SEED])) == {"verified": 1}
    entry["data"]["clientSeed"] = unicodedata.normalize("NFD", entry["data"]["clientSeed"])
    report = audit_records([entry], seeds=[SEED])
    assert (verdicts(report), report.findings) == ({"unverifiable": 1}, [])
    assert "accents" in report.hints[0]


def test_a_table_without_a_scheme_takes_one_as_an_option(audited):
    text = table(header=lambda name: "game" if name == "scheme" else name)
    assert "--scheme" in audited(text).unreadable[0]
    assert verdicts(audited(text, scheme="stake-dice")) == {"verified": 5}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (table().encode("cp1252"), ":2: client_seed is not UTF-8"),
        (table(";", **numbers(lambda _: "1,250")), ":2: outcome could be thousands or a fraction"),
        (table(";", **numbers(lambda _: "1.250")), ":2: outcome could be thousands or a fraction"),
        (table(nonce=lambda _: "1.5"), ":2: nonce is not a whole number"),
        (table(amount=lambda _: "1e999999999"), ":2: amount is not a number"),
        (table(commitment=lambda each: each[:-1]), ":2: commitment is not a hash"),
        (table(outcome=lambda _: ""), ":2: the outcome is missing"),
        (table().replace('"', ""), ":2: more cells than the header"),
        (json.dumps(BETS)[:-1], "ends inside an array"),
        (json.dumps(BETS)[:-9], "(record 5): not valid JSON"),
        ('{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-24:] if len(value) < 60 else "",
)
def test_a_bad_record_is_named_with_its_cause(audited, content, says):
    report = audited(content)
    assert says in report.unreadable[0]
    assert report.findings == []


@pytest.mark.parametrize(
    ("notes", "verified", "unread"),
    [
        (["", '"lucky day', "", "", ""], 1, [":3: a quote is not closed"]),
        (["", '"lucky', "", 'day"', ""], 2, [":3: a quote is not closed"]),
        (["", '"lucky,\nday, again"', "", "", ""], 5, []),
    ],
)
def test_a_stray_quote_hides_no_rows_in_silence(audited, notes, verified, unread):
    bets = [flat_dice(nonce, "lucky", note=note) for nonce, note in enumerate(notes)]
    report = audited(
        "\n".join(",".join(map(str, row)) for row in [bets[0], *map(dict.values, bets)])
    )
    assert verdicts(report) == {"verified": verified}
    assert all(says in line for says, line in zip(unread, report.unreadable, strict=True))


@pytest.mark.parametrize(("typed", "saved"), [("007", "7"), ("true", "TRUE"), ("False", "FALSE")])
def test_a_client_seed_that_a_spreadsheet_retyped_accuses_nobody(typed, saved):
    report = audit_records([flat_dice(1, typed, client_seed=saved)])
    assert (verdicts(report), report.findings) == ({"unverifiable": 1}, [])
    assert "spreadsheet" in report.hints[0]


@pytest.mark.parametrize("shape", ["{:.6G}", "{:.8f}"])
def test_payouts_that_a_spreadsheet_or_a_screen_rounded_accuse_nobody(shape):
    def bet(nonce):
        target, stake = 1 + nonce / 100, 0.00004512
        payout = stake * 99 / (100 - target) * (stake_roll(nonce) > target)
        return flat_dice(nonce, target=f"{target:.2f}", amount=stake, payout=shape.format(payout))

    report = audit_records(map(bet, range(200)))
    assert report.findings == []
    assert "rounded" in report.hints[0]


def test_reading_goes_on_after_a_bad_line(audited):
    report = audited("\n".join([json.dumps(BETS[0]), "{oops", json.dumps(BETS[1])]))
    assert (verdicts(report), len(report.unreadable)) == ({"verified": 2}, 1)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("", "is empty"),
        (b"PK\x03\x04", "workbook"),
        (SEED, "only seeds"),
        ("nonce,scheme,Nonce\n", "two columns"),
        (b"\xff\xfea", "damaged"),
    ],
)
def test_a_file_that_is_no_history_is_refused(audited, content, says):
    with pytest.raises(FairwatchError, match=says):
        audited(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_seeds(audited, tmp_path, encoding):
    seeds = tmp_path / "seeds.txt"
    seeds.write_bytes(f'# May\r\n\r\n  "{SEED.upper()}", # old\r\n'.encode(encoding))
    report = audited(json.dumps([dice_entry(1)]), seed_files=[seeds])
    assert (verdicts(report), report.hints) == ({"verified": 1}, [])


def paths(value, prefix=()):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in items:
        yield (*prefix, key)
        if isinstance(inner, dict | list):
            yield from paths(inner, (*prefix, key))


SAMPLES = [dice_entry(1), mines_entry(2), flat_dice(3), {"response": {"final_slot": 1}}]
SAMPLES[-1]["response"] |= {"server_seed_hashed": STAKE_HASH, "rows": 8, "risk_level": "low"}
PLACES = [(sample, path) for sample in SAMPLES for path in paths(sample)]


def with_value(place, value):
    sample, path = place
    inner = record = json.loads(json.dumps(sample))
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return record


@pytest.mark.parametrize("private", [IP, "2001:db8::77", "\x1b[2J"])
def test_an_address_in_any_field_never_reaches_the_report(private):
    for place in PLACES:
        report = audit_records([with_value(place, private)] * 2, seeds=[SEED])
        printed = json.dumps([report.to_json(), report.unreadable])
        assert not [each for each in (json.dumps(private)[1:-1], IP, ACCOUNT) if each in printed]


@given(
    st.sampled_from(PLACES),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
        max_leaves=4,
    ),
)
def test_any_value_in_any_field_is_judged_skipped_or_refused(place, value):
    report = audit_records([with_value(place, value)], seeds=[SEED])
    assert len(report.rounds) + len(report.skipped) + len(report.unreadable) == 1
