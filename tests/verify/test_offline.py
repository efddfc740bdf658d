"""An evidence file must give the store's verdict by itself, and show any edit."""

import gzip
import json
from base64 import b64decode
from contextlib import closing

import pytest
from msgspec.structs import replace

from fairwatch.chain.idl import Idl
from fairwatch.cli.verify import exit_status, print_verification, verify_file
from fairwatch.config import load_settings
from fairwatch.engine.binding import Layouts
from fairwatch.engine.casino import Casino
from fairwatch.engine.rules import Rules
from fairwatch.errors import FairwatchError
from fairwatch.model.rounds import RecordedHash
from fairwatch.store.database import Database
from fairwatch.verify.evidence import FORMAT, parse_evidence
from tests.engine.scenarios import SCENARIOS
from tests.support.data import DATA, EXPECTED, IDL, PROGRAM, casino, history, load
from tests.support.one_shot import DICE_RULES, dice_bet, dice_idl, gamba_casino, gamba_game
from tests.support.rounds import ALICE, BOB, crash_round, digest, landed, mines_round, round_id
from tests.support.stored import store
from tests.verify.support import evidence_of, flip, verify

SETTINGS = load_settings()
A0 = round_id(ALICE, 0)


@pytest.fixture
def sqlite(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        database.migrate()
        yield database


@pytest.fixture
def offline(tmp_path):
    def check(document):
        path = tmp_path / "evidence.json"
        path.write_text(json.dumps(document))
        return verify_file(str(path), SETTINGS, own_terms=False, own_layouts=False, on_chain=False)

    return check


def outcomes(database, audited, offline):
    """Verify each stored round from its own file. Return the verdicts and the findings."""
    with database.read() as session:
        rounds = session.rounds.page(("", ""), 1000)
    verdicts, findings = {}, []
    for stored in rounds:
        result = offline(evidence_of(database, stored.game, stored.id, audited))
        print_verification(result, as_json=False)
        (derived,) = result.rounds
        assert (result.faults, derived.round.verdict) == ([], stored.verdict), stored.id
        counts = verdicts.setdefault(stored.game, {})
        counts[stored.verdict] = counts.get(stored.verdict, 0) + 1
        findings += ((each.check, each.game, each.round) for each in derived.findings)
    return verdicts, sorted(findings)


def test_what_is_printed_keeps_its_columns_apart_and_its_units(sqlite, offline, capsys):
    start, settle = mines_round(mines=1, picks=0, bust=True, stake=22_400_000_000)
    transactions = landed(start, settle)
    slot = transactions[0]["slot"]
    with sqlite.write() as session:
        session.history.record_hashes([RecordedHash(slot, slot - 1, start.slothash)])
    store(sqlite, transactions)
    print_verification(offline(evidence_of(sqlite, "mines", A0, casino())), as_json=False)
    printed = capsys.readouterr().out
    assert f"on tile {settle.bust_tile}  the start" in printed
    assert "stake 22.4\N{NO-BREAK SPACE}SOL" in printed and " 1 mine\n" in printed


def test_the_sample_history(database, offline):
    store(database, history())
    expected = sorted((each["check"], each["game"], each["round"]) for each in EXPECTED["findings"])
    assert outcomes(database, casino(), offline) == (EXPECTED["rounds"], expected)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(sqlite, offline, name):
    scenario = SCENARIOS[name]
    audited = casino(**scenario.rules)
    store(sqlite, scenario.transactions(), audited)
    rounds, findings = scenario.expected()
    assert outcomes(sqlite, audited, offline) == (rounds, [each for each in findings if each[2]])


def test_a_broken_seed_chain_carries_a_link_that_held_for_another_wallet(database, offline):
    games = [gamba_game(0, BOB), gamba_game(1, BOB), gamba_game(0), gamba_game(1, seed="swapped")]
    store(database, landed(*games), gamba_casino())
    assert outcomes(database, gamba_casino(), offline) == (
        {"gamba": {"unverifiable": 2, "verified": 1, "mismatch": 1}},
        [("commitment_mismatch", "gamba", round_id(ALICE, 1))],
    )


def test_dice_carries_its_formula_and_the_bet_that_it_replays(sqlite, offline):
    audited = casino(dice_idl(), dice=DICE_RULES)
    store(sqlite, landed(dice_bet(5), dice_bet(5, slot_hash=digest("again"))), audited)
    assert outcomes(sqlite, audited, offline) == (
        {"dice": {"verified": 1, "mismatch": 1}},
        [("double_close", "dice", round_id(ALICE, 5) + "~2")],
    )


def test_only_the_layouts_and_terms_that_the_round_needs(sqlite):
    transactions = landed(*mines_round(), *crash_round(1))
    idls = {0: Idl(load(IDL)), transactions[1]["slot"]: Idl(load(IDL))}
    audited = Casino(PROGRAM, Layouts(idls), Rules(mines={"max_payout": 2**64 - 1}))
    store(sqlite, transactions, audited)
    mines, crash = (evidence_of(sqlite, *each, audited) for each in [("mines", A0), ("crash", "1")])
    assert (len(mines["layouts"]), len(crash["layouts"])) == (2, 1)
    assert "Crash" not in json.dumps(mines)
    assert "mines" not in json.dumps([crash["layouts"], crash["terms"]]).lower()
    assert mines["terms"]["mines"]["max_payout"] == "18446744073709551615"


def test_a_recorded_hash_is_marked_as_our_word_and_gives_the_mismatch(sqlite, offline):
    transactions = landed(*mines_round())
    slot = transactions[0]["slot"]
    with sqlite.write() as session:
        session.history.record_hashes([RecordedHash(slot, slot - 1, digest("the real one"))])
    store(sqlite, transactions)
    evidence = evidence_of(sqlite, "mines", A0)
    assert evidence["recorded"]["rests_on_our_word"] is True
    assert [each.check for each in offline(evidence).rounds[0].findings] == ["slot_hash_mismatch"]


def test_an_edit_to_any_byte_of_a_payload_gives_status_1(sqlite, offline):
    store(sqlite, landed(*crash_round(1)))
    text = json.dumps(evidence_of(sqlite, "crash", "1"))
    assert exit_status(offline(json.loads(text))) == 0
    for number, event in enumerate(json.loads(text)["events"]):
        for at in range(len(b64decode(event["payload"]))):
            edited = json.loads(text)
            flip(edited["events"][number], at)
            result = offline(edited)
            assert (exit_status(result), result.discredited) == (1, True)


@pytest.mark.parametrize("at", [0, 9, 20, 50, -1], ids=["kind", "id", "seed", "point", "hash"])
def test_a_fitting_checksum_does_not_hide_an_edit(sqlite, offline, at):
    store(sqlite, landed(*crash_round(1)))
    evidence = evidence_of(sqlite, "crash", "1")
    flip(evidence["events"][2], at, with_checksum=True)
    assert exit_status(offline(evidence)) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_two_entries_for_one_event_must_agree(sqlite, offline, order):
    store(sqlite, landed(*crash_round(1)))
    evidence = evidence_of(sqlite, "crash", "1")
    flip(other := dict(evidence["events"][2]), 50, with_checksum=True)
    evidence["events"][2:] = [evidence["events"][2], other][::order]
    with pytest.raises(FairwatchError, match=r"events\.2 and events\.3 are one event"):
        offline(evidence)


def test_a_claim_that_rests_on_a_pruned_round_is_not_cleared(sqlite, offline):
    seed = digest("twice")
    store(sqlite, landed(*mines_round(BOB, seed=seed), *mines_round(seed=seed)))
    with sqlite.write() as session:
        earlier = session.rounds.get("mines", round_id(BOB, 0))
        session.rounds.save([(earlier, replace(earlier, events=[]))])
    result = offline(evidence_of(sqlite, "mines", A0))
    assert (exit_status(result), result.rounds[0].round.verdict) == (3, "unverifiable")
    assert round_id(BOB, 0) in result.notes[0]


def test_text_from_a_player_cannot_drive_the_terminal(sqlite, offline, capsys):
    store(sqlite, landed(gamba_game(0, client_seed="\x1b[2J\nVerdict: fine")), gamba_casino())
    print_verification(offline(evidence_of(sqlite, "gamba", A0, gamba_casino())), as_json=False)
    printed = capsys.readouterr().out
    assert r'"\u001b[2J\nVerdict: fine"' in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade fairwatch"),
        ({"format": None}, "not an evidence file"),
        ({"events": []}, "damaged: events"),
        ({"program": "\x1b[2J"}, "damaged: program"),
        ({"terms": {"crash": {"edges": 5}}}, "terms are not valid: crash.edges"),
        ({"terms": {"crash": {"events": {"\x1b": {}}}}}, r"events\.\?\] is not an event"),
        ({"layouts": [{"from_slot": 0, "idl": {"events": 3}}]}, "not an Anchor IDL"),
    ],
)
def test_a_damaged_file_is_refused_by_name(sqlite, offline, change, message):
    store(sqlite, landed(*crash_round(1)))
    with pytest.raises(FairwatchError, match=message):
        offline(evidence_of(sqlite, "crash", "1") | change)


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"\xff\xfe\x00", b"[" * 100_000, b" " * 9_000_000], ids=len
)
def test_other_bytes_are_refused(text):
    with pytest.raises(FairwatchError, match=r"not an evidence file|over the limit"):
        parse_evidence(text, "It")


def test_a_download_that_was_cut_short_is_not_called_another_kind_of_file():
    with pytest.raises(FairwatchError, match="not valid JSON"):
        parse_evidence(f'{{"format": "{FORMAT}", "events": ['.encode(), "It")


async def test_the_command_draws_the_board_and_ignores_the_claim(sqlite):
    start, settle = mines_round(bust=True)
    store(sqlite, landed(start, settle))
    evidence = evidence_of(sqlite, "mines", A0) | {"verdict": "mismatch"}
    result = await verify("-", input=json.dumps(evidence))
    assert result.returncode == 0
    assert "The file claims mismatch, but its events give verified." in result.stdout
    rows = [line.split("|")[1] for line in result.stdout.splitlines() if "|" in line]
    cells = "".join(rows).split()
    assert sum(2**tile for tile, each in enumerate(cells) if each in "*X") == settle.mines_mask
    assert sum(2**tile for tile, each in enumerate(cells) if each == "o") == settle.revealed_mask
    assert cells.index("X") == settle.bust_tile


async def test_ones_own_configuration_replaces_the_files_terms(sqlite, tmp_path):
    audited = casino(crash={"edges": [{"bps": 900}]})
    store(sqlite, landed(*crash_round(1, edge=900)), audited)
    text = json.dumps(evidence_of(sqlite, "crash", "1", audited))
    config = tmp_path / "fairwatch.toml"
    config.write_text(f'idl = "{IDL}"')
    assert (await verify("-", input=text)).returncode == 0
    result = await verify("-", "--config", config, "--json", input=text)
    report = json.loads(result.stdout)
    assert (result.returncode, report["claimed_verdict"]) == (1, "verified")
    assert [each["check"] for each in report["findings"]] == ["crash_point_mismatch"]


def test_an_idl_of_ones_own_that_does_not_fit_is_not_called_tampering(sqlite, tmp_path):
    store(sqlite, landed(*mines_round()))
    path = tmp_path / "evidence.json"
    path.write_text(json.dumps(evidence_of(sqlite, "mines", A0)))
    idl = load(IDL)
    for event in idl["events"]:
        event["discriminator"][0] ^= 1
    (tmp_path / "idl.json").write_text(json.dumps(idl))
    settings = load_settings(idl=tmp_path / "idl.json")
    with pytest.raises(FairwatchError, match="but not yours"):
        verify_file(str(path), settings, own_terms=False, own_layouts=True, on_chain=False)


async def test_an_argument_that_is_neither_is_bad_usage():
    result = await verify("no-such-thing")
    assert result.returncode == 2
    assert "neither a signature" in result.stderr


def test_files_issued_by_the_first_release_give_the_verdicts_that_it_gave(offline):
    packed = (DATA / "released" / "evidence.jsonl.gz").read_bytes()
    issued = [*map(json.loads, gzip.decompress(packed).splitlines())]
    games = set()
    for each in issued:
        verification = offline(each["evidence"])
        [again] = verification.rounds
        found = sorted(finding.check for finding in again.findings)
        assert (again.round.verdict, found) == (each["verdict"], each["findings"])
        assert not verification.faults
        games.add(again.round.game)
    assert games == {"mines", "crash", "gamba"}
