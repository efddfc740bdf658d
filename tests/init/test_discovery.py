"""Finding the program, its IDL and its history on a simulated node."""

import json
from base64 import b64encode

import pytest

from fairwatch.chain.events import EMIT_CPI_TAG
from fairwatch.chain.keys import event_authority, to_base58
from fairwatch.config import read_profiles
from fairwatch.errors import FairwatchError
from fairwatch.init import Wishes, discover
from fairwatch.init.sampling import Reference
from fairwatch.rpc import connect
from fairwatch.sim.chain import Archive, Chain
from fairwatch.sim.node import Node, Trouble
from fairwatch.text.plain import report_json
from tests.init.accounts import CODAMA, anchor_account, metadata_account
from tests.init.layouts import CANCEL, SETTLE, plain_house
from tests.init.sample import WITHOUT_THE_CAP
from tests.support.data import EXPECTED, IDL, PROGRAM, history, load, outline, shared
from tests.support.one_shot import dice_bet, dice_idl, gamba_game
from tests.support.rounds import crash_round, landed, new_chain, signature

OTHER = to_base58(b"\x07" * 32)
GAMBA = "Gamba2hK6KV3quKq854B3sQG1WMdq3zgQLPKqyK4qS18"


async def explore(transactions, *, given=0, accounts=None, trouble=None, intercept=None, **wishes):
    archive = Archive(new_chain(), slot_hashes=False)
    archive.add(transactions)
    archive.accounts |= accounts or {}
    reference = Reference(signature(transactions[given]), None)
    async with Node(archive, trouble) as node, connect([node.url], 5000) as rpc:
        node.intercept = intercept
        wishes = Wishes(read_profiles(), **wishes)
        return await discover(rpc, reference, wishes, lambda *_: None)


def audited(found):
    return report_json(found.proposal.trial(found.events).report)


def payloads(house, count):
    return [event.payload for event, _, _ in house.events(house.games(count))]


def crash_history():
    return landed(*(each for number in range(3) for each in crash_round(number)))


def data_line(payload):
    return f"Program data: {b64encode(bytes(payload)).decode()}"


def fields_of(idl, name):
    return next(each for each in idl["types"] if each["name"] == name)["type"]["fields"]


async def test_a_nested_call_belongs_to_the_callee():
    transactions = crash_history()
    meta = transactions[0]["meta"]
    inner = [line.replace("invoke [1]", "invoke [2]") for line in meta["logMessages"]]
    outer = [f"Program {OTHER} invoke [1]", data_line(b"the router's own event")]
    meta["logMessages"] = [*outer, *inner, f"Program {OTHER} success"]
    assert (await explore(transactions)).proposal.program == PROGRAM


async def test_events_sent_as_self_calls():
    chain, transactions = new_chain(), []
    for payload in payloads(plain_house(), 30):
        transaction = chain.send(accounts=[event_authority(PROGRAM)])
        call = {"programIdIndex": 1, "accounts": [2], "stackHeight": 2}
        call["data"] = to_base58(EMIT_CPI_TAG + payload)
        transaction["meta"]["innerInstructions"] = [{"index": 0, "instructions": [call]}]
        frame = [f"Program {PROGRAM} invoke [2]", f"Program {PROGRAM} success"]
        transaction["meta"]["logMessages"][1:1] = frame
        transactions += chain.seal()
    assert audited(await explore(transactions))["rounds"] == {"mines": {"verified": 27, "void": 3}}


def forge_into(transaction):
    forged = data_line(crash_round(9)[0])
    frame = [f"Program {OTHER} invoke [1]", forged, f"Program {OTHER} success"]
    transaction["meta"]["logMessages"][:0] = frame
    transaction["transaction"]["message"]["accountKeys"].append(OTHER)


async def test_a_look_alike_loses_to_the_program_with_a_history():
    forge_into((transactions := crash_history())[0])
    proposal = (await explore(transactions)).proposal
    assert proposal.program == PROGRAM
    assert OTHER in proposal.warnings[0]


async def test_without_a_history_the_user_must_choose():
    forge_into((transactions := crash_history()[:1])[0])
    with pytest.raises(FairwatchError, match=f"{OTHER}, {PROGRAM}.*--program"):
        await explore(transactions)
    assert (await explore(transactions, program=PROGRAM)).proposal.program == PROGRAM


@pytest.mark.parametrize(
    ("events", "options", "says"),
    [
        ([], {}, f"no event of a game that fairwatch knows.*--program {PROGRAM}"),
        ([b"something else entirely"], {}, f"draft a description.*{PROGRAM}"),
        ([gamba_game(1)], {}, "no event of a game"),
        (crash_round(1)[:1], {"failed": True}, "failed, so its events never happened"),
    ],
)
async def test_a_transaction_of_no_known_game(events, options, says):
    with pytest.raises(FairwatchError, match=says):
        await explore([new_chain().send(*events, **options)])


@pytest.mark.parametrize("name", ["05_pump_nested", "07_jupiter_lookup_tables"])
async def test_real_transactions_of_other_programs_are_of_no_known_game(name):
    with pytest.raises(FairwatchError, match="no event of a game that fairwatch knows"):
        await explore(load(shared("mainnet", "tx", f"{name}.json")))


@pytest.mark.parametrize("with_idl", [False, True])
async def test_gamba_gets_its_profile(with_idl):
    accounts = anchor_account(load(shared("gamba", "idl.json")), GAMBA) if with_idl else None
    games = landed(*map(gamba_game, range(5)), chain=Chain(program=GAMBA))
    found = await explore(games, accounts=accounts)
    assert (found.proposal.profile.name, found.proposal.warnings) == ("gamba", [])
    assert found.proposal.origin == ("on_chain" if with_idl else "published")
    assert audited(found)["rounds"]["gamba"]["verified"] >= 4


async def test_dice_without_a_layout_is_said_to_be_unaudited():
    proposal = (await explore(landed(dice_bet(1), *crash_round(1)))).proposal
    assert any("Dice is not audited" in each for each in proposal.warnings)
    assert "ignored_events" not in proposal.rules


async def test_a_codama_idl_on_the_chain_is_named_and_gives_way_to_inference():
    found = await explore(history(), accounts=metadata_account(json.dumps(CODAMA).encode()))
    assert "metadata account is a Codama IDL" in found.proposal.warnings[0]
    assert found.proposal.origin == "inferred"


async def test_the_sample_grows_to_reach_a_cancel():
    house = plain_house(cap=300_000_000)
    games = [*house.games(210, cancels=0)]
    games[0]["fate"] = "cancel"
    found = await explore(landed(*(event.payload for event, _, _ in house.events(games))))
    assert (found.transactions, "cancel" in found.proposal.layouts) == (420, True)


async def test_an_idl_whose_dice_cannot_be_read_still_serves_the_rest():
    idl = json.loads(json.dumps(dice_idl()).replace('"roll"', '"outcome"'))
    found = await explore(history(), accounts=anchor_account(idl))
    assert found.proposal.origin == "on_chain"
    assert found.proposal.rules["only_games"] == ["mines", "crash"]


async def test_the_on_chain_idl_is_used_despite_dishonest_rounds():
    idl = json.loads(IDL.read_text().replace(CANCEL, "MinesRefunded")) | {"address": OTHER}
    found = await explore(history(), accounts=metadata_account(json.dumps(idl).encode()))
    assert (found.proposal.origin, found.proposal.idl.address) == ("on_chain", PROGRAM)
    assert outline(audited(found)) == outline(EXPECTED)


async def test_discriminators_of_its_own_are_known_from_the_programs_idl():
    idl = load(IDL)
    for number, event in enumerate(idl["events"]):
        event["discriminator"] = [number]
    events = [bytes([step]) + bytes(each)[8:] for step, each in enumerate(crash_round(1))]
    found = await explore(landed(*events), accounts=anchor_account(idl))
    assert audited(found)["rounds"] == {"crash": {"verified": 1}}


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda fields: fields.insert(3, fields.pop(4)), "fail commitment_mismatch"),
        (lambda fields: fields.insert(9, fields.pop()), "does not fit the events"),
        (lambda fields: fields.append({"name": "fee", "type": "u64"}), "events cannot be read"),
        (lambda fields: fields[3].update(name="secret"), "lacks the required field server_seed"),
    ],
)
async def test_an_on_chain_idl_that_does_not_fit_gives_way_to_inference(spoil, says):
    spoil(fields_of(idl := load(IDL), SETTLE))
    found = await explore(history(), accounts=anchor_account(idl))
    assert says in found.proposal.warnings[0]
    assert (found.proposal.origin, found.proposal.rejected_idl.document) == ("inferred", idl)
    assert outline(audited(found)) == WITHOUT_THE_CAP


async def test_the_assumed_layout_is_used_only_if_asked_for_and_if_it_fits():
    few = history()[:12]
    assert (await explore(few)).proposal.origin == "published"
    assert (await explore(few, assume_layout=True)).proposal.origin == "assumed"
    other = await explore(landed(*payloads(plain_house(), 30)), assume_layout=True)
    assert other.proposal.origin == "inferred"


async def test_the_sample_grows_where_other_games_crowd_mines_out():
    crashes = [each for number in range(140) for each in crash_round(number)]
    transactions = landed(*payloads(plain_house(), 45), *crashes)
    assert (await explore(transactions)).proposal.origin == "inferred"
    limited = await explore(transactions, sample=50)
    assert (limited.transactions, limited.proposal.mines_unread) == (50, True)


async def test_a_node_that_throttles_and_loses_a_transaction():
    transactions = landed(*payloads(plain_house(), 30))

    def lose_one(method, params, truth):
        return None if params[:1] == [signature(transactions[7])] else truth()

    found = await explore(transactions, trouble=Trouble(throttled=0.03), intercept=lose_one)
    assert found.proposal.origin == "inferred"
    assert "did not give 1 of" in found.proposal.warnings[0]


async def test_an_on_chain_idl_from_before_mines_gives_way_to_inference():
    idl = load(IDL)
    idl["events"] = [each for each in idl["events"] if "Crash" in each["name"]]
    proposal = (await explore(history(), accounts=anchor_account(idl))).proposal
    assert proposal.origin == "inferred"
    assert "MinesGameStarted events cannot be read" in proposal.warnings[0]


async def test_published_layouts_that_no_longer_fit_are_noticed():
    events = [bytes(each) for number in range(4) for each in crash_round(number)]
    shifted = [each[:17] + b"new" + each[17:] for each in events]
    proposal = (await explore(landed(*shifted))).proposal
    assert any("4 of 4 crash rounds fail commitment_mismatch" in w for w in proposal.warnings)
