"""Where a draw comes from: the data flow, three oracles, and instructions that are not read."""

import json
import tomllib
from collections import Counter
from hashlib import sha256
from random import Random
from struct import pack

import pytest

from fairwatch.casinos.described.game import described
from fairwatch.chain.keys import from_base58, to_base58
from fairwatch.engine.offline import OfflineAudit
from fairwatch.rpc import connect
from fairwatch.service.range_audit import audit_range
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import Node
from fairwatch.text.plain import report_json
from fairwatch.verify.evidence import parse_evidence
from fairwatch.verify.on_chain import find_rounds
from fairwatch.verify.rederivation import rederive_evidence
from fairwatch.verify.stored import gather_evidence
from fairwatch.verify.verification import _compile
from tests.described import programs
from tests.described.programs import HOUSE, OTHER, VAULT, Ledger, call, fulfil, key, played
from tests.described.test_shipped import audited, edited, verdicts
from tests.support.data import ROOT, checks, outline, parsed, shared, write_lines
from tests.support.service import eventually, fairwatch, watching
from tests.support.stored import store

RECORDINGS = ROOT.parent / "shared" / "data" / "programs"
FIRST_SLOT = 400_000_000
SWITCHBOARD = "SBondMDrcV3K4kxZR1HNVT7osZxAHVHgYXL5Ze1oMUv"
COIN = """
version = 1
name = "coin"
program = "CK9bscEwv3uJRrtVFCaf55ascDR7ufgdk4udGsAWWbi8"
[moments.bet]
role = "bet"
instruction = "bet"
fields = ["side: u8", "hash: [u8; 32]"]
accounts = ["player", "source"]
player = "player"
[moments.settle]
role = "settle"
instruction = "settle"
fields = ["won: u8", "paid: u64", "random: [u8; 32]", "salt: u64"]
accounts = ["player"]
player = "player"
[moments.refund]
role = "refund"
instruction = "refund"
accounts = ["player"]
player = "player"
[values]
won = "settle.random[0] % 2 == bet.side"
[round]
stake = "1000"
deadline = "bet.tx_slot + 50"
[odds]
draw = "won"
outcomes = 2
house = "low"
[rules.paid]
check = "payout_mismatch"
declared = "settle.paid"
equals = "2000 * settle.won"
[rules.won]
check = "result_mismatch"
declared = "settle.won"
equals = "won"
"""
SEED = '[rules.seed]\ncheck = "commitment_mismatch"\ndeclared = "{}"\nequals = "sha256({})"\n'
COMMITTED = SEED.format("bet.hash", "settle.random")


def coin(tmp_path, source, *, repeats=True):
    """Unless the casino `repeats` its oracle's answer, the rules read the oracle's own."""
    text = f'{COIN}[draw]\nsource = "{source}"\naccount = "bet.source"\n'
    own = text.replace("settle.random", "oracle_answer")
    (tmp_path / "coin.toml").write_text(f'{text}value = "settle.random"' if repeats else own)
    return Ledger(tmp_path / "coin.toml")


def settle(ledger, player, value, *accounts):
    won = value[0] % 2 == 0
    ledger.send("settle", pack("<BQ32sQ", won, 2000 * won, value, 0), [player, *accounts])


def commit(account, authority=HOUSE):
    return SWITCHBOARD, bytes.fromhex("34aa98c9b385f28d"), [account, *[OTHER] * 3, authority]


def reveal(account, value, program=SWITCHBOARD):
    return program, bytes.fromhex("c5b5bb0a1e3a1449") + bytes(65) + value, [account]


def opposite(value):
    return bytes([value[0] ^ 1]) + value[1:32]


def switchboard(ledger, n, cheat):
    player, value = key("player", n % 3), key("value", n)
    account, fake = key("account", n if cheat in ("fake", "unseen") else None), to_base58(OTHER)
    if cheat == "fake":
        call(ledger, ("1" * 32, bytes(20) + OTHER, [HOUSE, account]))
    ledger.send("bet", bytes(33), [player, account])
    if cheat not in ("fake", "unseen"):
        call(ledger, commit(account), joins=True)
    if cheat == "twice":
        call(ledger, reveal(account, opposite(value)))
    if cheat in ("again", "own", "twice"):
        call(ledger, commit(account, player if cheat == "own" else HOUSE))
    if cheat == "stranger":
        call(ledger, commit(VAULT), commit(player), reveal(account, key("false"), fake))
    if cheat == "refund":
        ledger.send("refund", b"", [player])
        return
    read = key("spare") if cheat == "another" else account
    settle(ledger, player, opposite(value) if cheat == "value" else value, read)
    if cheat != "unseen":
        call(ledger, reveal(read, value, fake if cheat == "fake" else SWITCHBOARD), joins=True)


def orao(ledger, n, cheat):
    player, request = key("player", n % 30), key("request", n)
    value = fulfil(ledger, request) if cheat == "early" else None
    ledger.send("bet", bytes(33), [player, request])
    value = value or fulfil(ledger, request)
    if cheat == "another":
        value = fulfil(ledger, request := key("spare", n))
    if cheat == "unseen":
        ledger.transactions[-1]["meta"]["err"] = "lost"
    if cheat == "refund" or (cheat == "wins" and value[0] % 2 == 0):
        ledger.send("refund", b"", [player])
        return
    settle(ledger, player, opposite(value) if cheat == "value" else value[:32], request)


def history(tmp_path, oracle, cheats, count=6, *, repeats=True):
    ledger = coin(tmp_path, oracle.__name__, repeats=repeats)
    ledger.slot = FIRST_SLOT
    for n in range(count):
        oracle(ledger, n, cheats.get(n))
    return ledger


@pytest.mark.parametrize(
    ("won", "more", "sources"),
    [
        ("settle.random[0] % 2", "", ""),
        ("settle.random[0] % 2", COMMITTED, "seed"),
        ("settle.salt % 2", COMMITTED, ""),
        ("sha256(settle.random, to_le(settle.salt, 8))[0] % 2", COMMITTED, ""),
        ("settle.random[0] % 6 >= settle.salt", COMMITTED, "seed"),
        ("settle.random[0] % 2", SEED.format("to_le(settle.salt, 32)", "settle.random"), ""),
        ("settle.tx_slot % 2", "", "clock"),
        ("(settle.salt + settle.tx_slot) % 2", "", ""),
        ("settle.salt % 2 + 0 * (settle.tx_slot % 2)", "", ""),
        ("settle.salt < 50 and settle.tx_slot < bet.tx_slot + 9", "", ""),
        ("sha256(settle.random, to_le(settle.tx_slot, 8))[0] % 2", "", ""),
    ],
)
def test_a_result_is_traced_only_where_the_operator_had_no_say(won, more, sources):
    text = COIN.replace("settle.random[0] % 2 == bet.side", won) + more
    assert " ".join(described(tomllib.loads(text)).tracing.at_best().sources) == sources


@pytest.mark.parametrize(
    ("mixed", "timed"),
    [
        ("to_le(settle.tx_slot, 8)", True),
        ("to_le(settle.tx_time, 8)", True),
        ("to_le(bet.tx_slot, 8)", False),
        ("bet.hash if settle.tx_slot < bet.tx_slot + 99 else bet.player", False),
    ],
)
def test_a_seed_that_is_mixed_with_the_clock_of_its_reveal_can_be_timed(tmp_path, mixed, timed):
    text = COIN.replace("settle.random[0]", f"sha256(settle.random, {mixed})[0]") + COMMITTED
    (tmp_path / "coin.toml").write_text(text.replace('equals = "won"', 'at_most = "won"'))
    ledger, seed = Ledger(tmp_path / "coin.toml"), b"\1" * 32
    ledger.send("bet", b"\0" + sha256(seed).digest(), [OTHER, VAULT])
    settle(ledger, OTHER, seed)
    report = audited(ledger)
    assert (verdicts(report), checks(report)) == ({"verified": 1}, ["draw_predictable"] * timed)


@pytest.mark.parametrize(("moment", "timed"), [("bet", False), ("settle", True)])
def test_so_can_one_that_is_mixed_with_the_newest_hash_at_its_reveal(moment, timed):
    text = COIN.replace("settle.random[0]", "sha256(settle.random, recorded_hash)[0]") + COMMITTED
    text = text.replace("[round]", f'[round]\nhash_seen_in = "{moment}.tx_slot"')
    assert described(tomllib.loads(text)).tracing.at_best().timed == timed


@pytest.mark.parametrize(
    ("won", "vacuous"),
    [
        *[(each, True) for each in ("settle.won", "1 * settle.won + 0", "[settle.won][0]")],
        *[(each, True) for each in ("not not settle.won", "from_le(to_le(settle.won, 1))")],
        ("settle.won + 0 * settle.tx_slot", True),
        ("settle.won if settle.tx_slot % 2 else settle.won", True),
        *[(each, False) for each in ("min(settle.won, 1)", "0 - settle.won", "settle.paid > 0")],
    ],
)
def test_a_rule_that_compares_a_value_with_itself_is_known(won, vacuous):
    tables = tomllib.loads(COIN.replace("settle.random[0] % 2 == bet.side", won))
    assert described(tables).tracing.vacuous == ["won"] * vacuous


@pytest.mark.parametrize("claim", ["chain", "operator"])
def test_a_claim_that_the_rules_do_not_bear_out_verifies_nothing(tmp_path, claim):
    description = edited(tmp_path, "degen_roulette", 'source = "seed"', f'source = "{claim}"')
    report = audited(played(programs.degen_roulette, 4, description=description))
    assert (verdicts(report), checks(report)) == ({"unverifiable": 4}, [])


CHEATS = [
    (switchboard, "value", "mismatch", ["entropy_mismatch"]),
    (switchboard, "fake", "mismatch", ["entropy_mismatch"]),
    (switchboard, "again", "unverifiable", ["draw_rerolled"]),
    (switchboard, "another", "unverifiable", ["draw_rerolled"]),
    (switchboard, "refund", "unverifiable", ["draw_withheld"]),
    (switchboard, "own", "unverifiable", []),
    (switchboard, "unseen", "unverifiable", []),
    (switchboard, "stranger", "verified", []),
    (orao, "value", "mismatch", ["entropy_mismatch"]),
    (orao, "early", "unverifiable", ["draw_rerolled"]),
    (orao, "another", "unverifiable", ["draw_rerolled"]),
    (orao, "refund", "unverifiable", ["draw_withheld"]),
    (orao, "unseen", "unverifiable", []),
]


@pytest.mark.parametrize(("oracle", "cheat", "verdict", "found"), CHEATS)
def test_each_cheat_is_proof_or_a_warning_and_blindness_is_neither(
    tmp_path, oracle, cheat, verdict, found
):
    report = audited(history(tmp_path, oracle, {3: cheat}))
    assert (verdicts(report), checks(report)) == (Counter(["verified"] * 5 + [verdict]), found)


def test_a_description_that_names_the_wrong_oracle_or_value_accuses_nobody(tmp_path):
    report = audited(history(tmp_path, orao, dict.fromkeys(range(6), "value")))
    assert {*checks(report)} == {"rule_unconfirmed"}


@pytest.mark.parametrize(
    ("oracle", "cheat", "verdict", "found"),
    [
        *[(each, "value", "mismatch", ["result_mismatch"]) for each in (switchboard, orao)],
        (switchboard, "twice", "unverifiable", ["draw_rerolled"]),
        (switchboard, "another", "unverifiable", []),
        *[each for each in CHEATS if each[1] not in ("value", "another")],
    ],
)
def test_an_answer_that_the_casino_does_not_repeat_is_read_from_the_oracle(
    tmp_path, oracle, cheat, verdict, found
):
    ledger = history(tmp_path, oracle, {33: cheat}, 35, repeats=False)
    report = audited(ledger)
    assert (verdicts(report), checks(report)) == (Counter(["verified"] * 34 + [verdict]), found)


@pytest.mark.parametrize(("name", "signers"), [("fulfill_v2", 3), ("fulfill", 4)])
def test_signatures_that_may_not_be_oraos_quorum_give_no_answer(tmp_path, name, signers):
    ledger = history(tmp_path, orao, {}, 35, repeats=False)
    ledger.send("bet", bytes(33), [OTHER, request := key("last")])
    settle(ledger, OTHER, opposite(fulfil(ledger, request, name, signers)))
    report = audited(ledger)
    assert (verdicts(report), checks(report)) == ({"verified": 35, "unverifiable": 1}, [])


@pytest.mark.parametrize("repeats", [True, False])
def test_withheld_answers_are_weighed_by_who_would_have_won(tmp_path, repeats):
    offline = OfflineAudit((ledger := coin(tmp_path, "orao", repeats=repeats)).casino)
    for n in range(12):
        orao(ledger, n, "refund" if n < 4 else "wins")
    for each in ledger.transactions:
        offline.add(ledger.casino.reader.transaction(parsed(each)))
    said = [each["message"] for each in report_json(offline.close())["findings"]]
    rounds = sorted(offline.rounds(), key=lambda each: each.slot)
    wins = [fulfil(ledger, key("request", n))[0] % 2 == 0 for n in range(12)]
    expected = [(0.5, won) if won or n < 4 else None for n, won in enumerate(wins)]
    assert [each.play.long_shot for each in rounds] == expected
    assert {(0.5, True), (0.5, False), None} == {*expected}
    assert sum("favour the player" in each for each in said) == sum(wins)


@pytest.mark.parametrize("oracle", [switchboard, orao])
def test_the_service_in_any_order_and_the_evidence_agree_with_the_audit(tmp_path, database, oracle):
    cheats = [cheat for own, cheat, *_ in CHEATS if own is oracle]
    assert_all_agree(database, history(tmp_path, oracle, dict(enumerate(cheats, 2)), 11))


@pytest.mark.parametrize("oracle", [switchboard, orao])
def test_they_agree_too_where_the_answer_is_read_from_the_oracle(tmp_path, database, oracle):
    cheats = {32: "refund", 33: "value", 34: "twice"}
    assert_all_agree(database, history(tmp_path, oracle, cheats, 35, repeats=False))


def assert_all_agree(database, ledger):
    arriving = Random(1).sample(ledger.transactions, len(ledger.transactions))
    report = store(database, arriving, ledger.casino, batch_size=4)
    assert outline(report) == outline(audited(ledger))
    for finding in report["findings"]:
        with database.read() as session:
            stored = session.rounds.get("coin", finding["round"])
            text = gather_evidence(session, ledger.casino, stored).model_dump_json()
        evidence = parse_evidence(text.encode(), "file")
        rederived, faults = rederive_evidence(evidence, _compile(evidence))
        assert ([each.check for each in rederived.findings], faults) == ([finding["check"]], [])


@pytest.mark.parametrize(
    ("oracle", "cheats"), [(switchboard, {2: "again", 4: "fake"}), (orao, {2: "early", 4: "value"})]
)
async def test_the_oracles_account_is_followed_on_a_node(tmp_path, sqlite_url, oracle, cheats):
    ledger = history(tmp_path, oracle, cheats)
    archive = Archive(Chain(program=ledger.casino.program), slot_hashes=False)
    archive.add(ledger.transactions)
    archive.slot += 100
    expected, last = outline(audited(ledger)), ledger.transactions[-1]
    assert sorted(check for check, *_ in expected[1]) == ["draw_rerolled", "entropy_mismatch"]
    async with Node(archive) as node, connect([node.url], 5000) as rpc:
        ranged = await audit_range(rpc, ledger.casino, FIRST_SLOT, None, lambda *_: None)
        assert outline(report_json(ranged.report)) == expected
        assert node.requests["getTransaction"] <= len(ledger.transactions) + 2
        signature = last["transaction"]["signatures"][0]
        found = await find_rounds(rpc, ledger.casino, signature, 50, lambda _: None)
        assert [each.round.verdict for each in found.judgements] == ["verified"]
        settings = {"description": str(tmp_path / "coin.toml"), "idl": None, "program": None}
        async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **settings) as client:

            async def agrees():
                return outline(await client.audited(last["slot"])) == expected

            await eventually(agrees)


def inside(ledger, data, accounts):
    """Have the last call call the System program."""
    transaction = ledger.transactions[-1]
    keys, meta = transaction["transaction"]["message"]["accountKeys"], transaction["meta"]
    made = {"programIdIndex": len(keys), "accounts": accounts, "data": to_base58(data)}
    meta["innerInstructions"] = [{"index": 0, "instructions": [made | {"stackHeight": 2}]}]
    keys.append("1" * 32)
    for side in ("preBalances", "postBalances"):
        meta[side].append(1)


def split(ledger, n, account, *, moves=False, fault="payout"):
    """A round in which the casino is called, with one account, by a name that nothing reads."""
    programs.degen_roulette(ledger, n, fault)
    close = ledger.transactions.pop()
    close["transaction"]["signatures"], close["slot"] = (
        [to_base58(key("close") * 2)],
        ledger.slot + 2,
    )
    ledger.send("split", b"", [account], ["Instruction: Split"])
    if moves:
        inside(ledger, pack("<IQ", 2, 0), [0, 1])
    ledger.transactions.append(close)
    ledger.slot += 1


@pytest.mark.parametrize(
    ("account", "how", "listed", "verdict", "found"),
    [
        (key("player", 0), {}, "", "unverifiable", ["rule_unconfirmed"]),
        (key("player", 0), {}, '"split"', "mismatch", ["payout_mismatch"]),
        (key("player", 1), {}, "", "mismatch", ["payout_mismatch"]),
        (VAULT, {}, "", "mismatch", ["payout_mismatch"]),
        (key("player", 0), {"fault": None}, "", "verified", []),
        (key("player", 0), {"fault": None, "moves": True}, "", "unverifiable", []),
    ],
)
def test_an_unread_instruction_excuses_only_its_own_round(
    tmp_path, account, how, listed, verdict, found
):
    listing = f"version = 1\nignored_instructions = [{listed}]"
    description = edited(tmp_path, "degen_roulette", "version = 1", listing)
    ledger = played(programs.degen_roulette, 9, description=description)
    split(ledger, 10, account, **how)
    report = audited(ledger)
    assert (verdicts(report), checks(report)) == (
        Counter([*["verified"] * 8, "void", verdict]),
        found,
    )


@pytest.mark.parametrize(("game", "proved"), [(key("game", 5), False), (key("game", 4), True)])
def test_an_account_that_a_numbered_round_made_is_its_own(tmp_path, game, proved):
    text = COIN.replace('player = "player"', 'round = "side"').replace("won: u8", "side: u8")
    text = text.replace("settle.won", "settle.salt").replace(
        '"refund"\nacc', '"refund"\nfields = ["side: u8"]\nacc'
    )
    (tmp_path / "coin.toml").write_text(text.replace(" == bet.side", ""))
    ledger = Ledger(tmp_path / "coin.toml")
    for n in range(6):
        ledger.send("bet", bytes([n]) + bytes(32), [OTHER, key("game", n)])
        inside(ledger, bytes(20) + from_base58(ledger.casino.program), [0, 3])
        if n == 5:
            ledger.send("leave", b"", [VAULT, game])
        ledger.send("settle", pack("<BQ32sQ", n, 2000 - (n == 5), b"\1", 1), [OTHER])
    assert checks(audited(ledger)) == ["payout_mismatch" if proved else "rule_unconfirmed"]


def test_try_names_a_vacuous_rule_and_what_is_not_read(tmp_path):
    description = edited(tmp_path, "degen_roulette", '"settle.seed[0] % 6"', '"settle.bullet"')
    split(ledger := Ledger(description), 0, VAULT, fault=None)
    printed = fairwatch("try", description, write_lines(tmp_path / "t", ledger.transactions))
    assert printed.returncode == 1
    for text in ("rules.bullet compares", "paid as declared; draw not checked", "\n  split "):
        assert text in printed.stdout


def test_try_shows_expected_text_as_text_and_a_record_as_an_ellipsis(tmp_path):
    text = COIN.replace('"salt: u64"]', '"salt: u64"]\nlogs = ["Side: {side: text}"]')
    text = text.replace("[values]", '[values]\nclose = "settle"')
    rule = '[rules.side]\ncheck = "result_mismatch"\ndeclared = "close.side"\nequals = "\'Heads\'"'
    (description := tmp_path / "coin.toml").write_text(text + rule)
    ledger = Ledger(description)
    ledger.send("bet", bytes(33), [OTHER, VAULT])
    ledger.send("settle", bytes(49), [OTHER], ["Side: Tails"])
    printed = fairwatch("try", description, write_lines(tmp_path / "t", ledger.transactions))
    assert "declared Tails; equals Heads" in printed.stdout
    assert "close = …\n" in printed.stdout


def recording(name):
    path = shared("programs", name, "transactions.jsonl")
    return [*map(json.loads, path.read_text().splitlines())]


@pytest.mark.parametrize(
    ("description", "expected", "found"),
    [
        (
            "blackjack_magicblock/blackjack",
            (71, 14),
            {"draw_predictable": 1, "rule_unconfirmed": 9},
        ),
        ("blackjack_magicblock/blackjack_v2", (71, 14), {"draw_predictable": 1}),
        ("server_dice/dice_server", (0, 300), {}),
        ("slot_flip/slot_flip", (392, 16), {"draw_predictable": 1}),
    ],
)
def test_other_peoples_programs_get_their_right_result(description, expected, found):
    transactions = recording(description.partition("/")[0])
    report = audited(Ledger(RECORDINGS / f"{description}.toml"), transactions)
    assert (verdicts(report).get("verified", 0), verdicts(report)["unverifiable"]) == expected
    assert Counter(checks(report)) == found


def test_a_callback_that_magicblock_did_not_make_or_that_has_another_value_is_proof(tmp_path):
    transactions = recording("blackjack_magicblock")[:60]
    text = (RECORDINGS / "blackjack_magicblock/blackjack_v2.toml").read_text()
    (tmp_path / "g.toml").write_text(
        f'{text}\n[draw]\nsource="magicblock"\nvalue="shuffle.randomness"'
    )
    first, second, *_ = (at for at, e in enumerate(transactions) if "CallbackShuffle" in str(e))
    provide = transactions[first]["transaction"]["message"]["instructions"][1]
    provide["data"] = to_base58(from_base58(provide["data"])[:40] + bytes(128))
    impostor = json.dumps(transactions[second]).replace("Vrf1RNUjX", "Vrf1RNUjY")
    transactions[second] = json.loads(impostor)
    found = checks(audited(Ledger(tmp_path / "g.toml"), transactions))
    assert found.count("entropy_mismatch") == 2
    unclaimed = audited(Ledger(RECORDINGS / "blackjack_magicblock/blackjack_v2.toml"), transactions)
    assert verdicts(unclaimed)["unverifiable"] >= 2


def test_the_real_orao_programs_answers_are_read(tmp_path):
    transactions, ledger = recording("orao_vrf"), coin(tmp_path, "orao")
    truth = json.loads((RECORDINGS / "orao_vrf/transactions.truth.json").read_text())
    for n, each in enumerate(truth):
        ledger.slot = n
        ledger.send("bet", bytes(33), [key(n), from_base58(each["request"])])
        ledger.slot = transactions[-1]["slot"] + n
        settle(ledger, key(n), bytes.fromhex(each["randomness"])[n == 7 :][:32])
    report = audited(ledger, transactions + ledger.transactions)
    assert verdicts(report) == {"verified": 39, "mismatch": 1}


@pytest.mark.parametrize(("bet", "close", "found"), [(10, 13, []), (13, 16, ["draw_rerolled"])])
def test_the_real_switchboard_programs_calls_are_read(tmp_path, bet, close, found):
    transactions, ledger = recording("switchboard_reveal"), coin(tmp_path, "switchboard")
    message = transactions[1]["transaction"]["message"]
    revealed = message["instructions"][1]
    account = from_base58(message["accountKeys"][revealed["accounts"][0]])
    value = from_base58(revealed["data"])[-32:] if not found else key("later")
    ledger.slot = 450_000_000 + bet
    ledger.send("bet", bytes(33), [OTHER, account])
    ledger.slot = 450_000_000 + close
    settle(ledger, OTHER, value)
    if found:
        call(ledger, reveal(account, value), joins=True)
    report = audited(ledger, transactions + ledger.transactions)
    assert (checks(report), "verified" in verdicts(report)) == (found, not found)
