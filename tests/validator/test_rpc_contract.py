"""What fairwatch may rely on from a node. The validator and the simulation must both pass."""

import asyncio
import struct
from base64 import b64decode
from itertools import pairwise

import aiohttp
import pytest
from solders.hash import Hash
from solders.pubkey import Pubkey
from solders.signature import Signature

from fairwatch.chain.reader import Reader
from fairwatch.rpc import connect
from fairwatch.rpc.listing import list_page
from fairwatch.rpc.stream import Heard, LogStream
from fairwatch.rpc.transactions import fetch_reading
from fairwatch.sim.node import Node
from tests.support.service import eventually
from tests.validator.clusters import Cluster, RealSender, SimulatedSender, request, write_history
from validator.node import PRUNABLE

LOADER = "BPFLoaderUpgradeab1e11111111111111111111111"
SLOT_HASHES = "SysvarS1otHashes111111111111111111111111111"
UNKNOWN_SIGNATURE = str(Signature(bytes(range(64))))
UNKNOWN_ADDRESS = str(Pubkey(bytes(range(32))))
FAR_SLOT = 10**12
# Only how long a failing test waits.
REPLY_SECONDS = 30
FAILURE = {"InstructionError": [0, {"Custom": 6000}]}
ANY_VERSION = {"encoding": "json", "maxSupportedTransactionVersion": 1}
BASE64 = {"encoding": "base64"}
HEADER_ONLY = {"transactionDetails": "none", "rewards": False, "maxSupportedTransactionVersion": 1}


@pytest.fixture(scope="module")
def genesis_flags():
    return PRUNABLE


@pytest.fixture(scope="module")
def real_cluster(validator, casino):
    sender = RealSender(validator, casino)
    program, history = str(casino.program.address), write_history(sender)
    return Cluster(
        validator.url, validator.ws_url, program, history, lambda: asyncio.to_thread(sender.send)
    )


@pytest.fixture
async def simulated_cluster():
    sender = SimulatedSender()
    history = write_history(sender)

    async def send():
        return sender.send()

    async with Node(sender.archive, bulk=["blockSubscribe"]) as node:
        ws_url = node.url.replace("http", "ws")
        yield Cluster(node.url, ws_url, sender.archive.chain.program, history, send, True)


@pytest.fixture(params=[pytest.param("real", marks=pytest.mark.validator), "simulated"])
def cluster(request):
    return request.getfixturevalue(f"{request.param}_cluster")


@pytest.fixture
async def socket(cluster):
    async with aiohttp.ClientSession() as session, session.ws_connect(cluster.ws_url) as opened:
        yield opened


async def exchange(socket, method, *params):
    await socket.send_json(request(method, *params))
    return await socket.receive_json(timeout=REPLY_SECONDS)


async def read_account(cluster, address, **options):
    reply = await cluster.result("getAccountInfo", address, BASE64 | options)
    return reply["context"]["slot"], reply["value"], b64decode(reply["value"]["data"][0])


async def test_the_node_names_its_cluster_and_its_finalized_slot(cluster):
    assert len(bytes(Hash.from_string(await cluster.result("getGenesisHash")))) == 32
    slot = await cluster.result("getSlot", {"commitment": "finalized"})
    assert slot > cluster.history.versioned.slot


async def test_an_unknown_method_is_an_error_inside_http_200(cluster):
    assert (await cluster.error("getLucky"))["code"] == -32601


async def test_a_batch_is_answered_by_id(cluster):
    replies = await cluster.post([request("getSlot", number=1), request("getLucky", number=2)])
    assert {each["id"]: "error" in each for each in replies} == {1: False, 2: True}


@pytest.mark.parametrize("method", ["getSlot", "getSignaturesForAddress", "getAccountInfo"])
async def test_a_node_that_is_behind_min_context_slot_says_where_it_is(cluster, method):
    subject = () if method == "getSlot" else (cluster.program,)
    error = await cluster.error(method, *subject, {"minContextSlot": FAR_SLOT})
    assert error["code"] == -32016
    assert cluster.history.versioned.slot < error["data"]["contextSlot"] < FAR_SLOT


@pytest.mark.parametrize("method", ["getSignaturesForAddress", "getAccountInfo", "getTransaction"])
async def test_a_malformed_address_or_signature_is_refused(cluster, method):
    assert (await cluster.error(method, "not base58!"))["code"] == -32602


async def test_signatures_are_listed_newest_first_and_end_where_history_is_pruned(cluster):
    _, legacy, failed, versioned = cluster.history
    assert (await cluster.listed())[-3:] == [versioned, failed, legacy]
    assert await cluster.result("getSignaturesForAddress", UNKNOWN_ADDRESS) == []


async def test_a_listed_signature_carries_its_error_time_and_position(cluster):
    options = {"before": cluster.history.versioned.signature, "commitment": "finalized"}
    failed, legacy = await cluster.result("getSignaturesForAddress", cluster.program, options)
    assert (failed["err"], legacy["err"]) == (FAILURE, None)
    assert legacy == {
        "signature": cluster.history.legacy.signature,
        "slot": cluster.history.legacy.slot,
        "err": None,
        "memo": None,
        "blockTime": await cluster.result("getBlockTime", legacy["slot"]),
        "confirmationStatus": "finalized",
        "transactionIndex": 0,
    }


async def test_both_cursors_are_exclusive_and_the_limit_keeps_the_newest(cluster):
    _, legacy, failed, versioned = cluster.history
    assert await cluster.listed(before=versioned.signature, until=legacy.signature) == [failed]
    assert await cluster.listed(before=versioned.signature, limit=1) == [failed]
    assert await cluster.listed(before=legacy.signature) == []


async def test_an_option_that_is_null_is_absent(cluster):
    nulls = dict.fromkeys(["before", "until", "limit", "minContextSlot", "commitment"])
    assert await cluster.listed(**nulls) == await cluster.listed()


@pytest.mark.parametrize("cursor", ["before", "until"])
async def test_a_cursor_that_is_unknown_or_pruned_is_an_error(cluster, cursor):
    for signature in (UNKNOWN_SIGNATURE, cluster.history.pruned.signature):
        error = await cluster.error("getSignaturesForAddress", cluster.program, {cursor: signature})
        assert error == {"code": -32020, "message": f"Transaction {signature} not found"}


@pytest.mark.parametrize("options", [{"limit": 0}, {"limit": 1001}, {"commitment": "processed"}])
async def test_a_list_refuses_a_bad_limit_or_commitment(cluster, options):
    error = await cluster.error("getSignaturesForAddress", cluster.program, options)
    assert error["code"] == -32602


async def test_a_transaction_has_what_the_decoder_reads(cluster):
    sent = cluster.history.legacy
    found = await cluster.result("getTransaction", sent.signature, ANY_VERSION)
    meta, message = found["meta"], found["transaction"]["message"]
    assert found.keys() == {
        "slot",
        "blockTime",
        "transactionIndex",
        "version",
        "transaction",
        "meta",
    }
    assert (found["slot"], found["version"]) == (sent.slot, "legacy")
    assert found["transaction"]["signatures"] == [sent.signature]
    assert message.keys() == {"header", "accountKeys", "recentBlockhash", "instructions"}
    assert message["accountKeys"][message["instructions"][0]["programIdIndex"]] == cluster.program
    assert (meta["err"], meta["innerInstructions"]) == (None, [])
    assert meta["loadedAddresses"] == {"writable": [], "readonly": []}
    assert meta["logMessages"][0] == f"Program {cluster.program} invoke [1]"
    assert meta["logMessages"][-1] == f"Program {cluster.program} success"


async def test_a_failed_transaction_keeps_its_event_in_the_log(cluster):
    found = await cluster.result("getTransaction", cluster.history.failed.signature, ANY_VERSION)
    logs = found["meta"]["logMessages"]
    assert found["meta"]["err"] == FAILURE
    assert sum(line.startswith("Program data: ") for line in logs) == 1
    assert logs[-1] == f"Program {cluster.program} failed: custom program error: 0x1770"


async def test_an_unknown_or_pruned_transaction_is_null(cluster):
    for signature in (UNKNOWN_SIGNATURE, cluster.history.pruned.signature):
        assert await cluster.result("getTransaction", signature, ANY_VERSION) is None


async def test_versions_are_shown_only_to_a_client_that_asks_for_them(cluster):
    _, legacy, _, versioned = cluster.history
    assert (await cluster.error("getTransaction", versioned.signature))["code"] == -32015
    assert "version" not in await cluster.result("getTransaction", legacy.signature)
    found = await cluster.result("getTransaction", versioned.signature, ANY_VERSION)
    assert found["version"] == 0


async def test_a_fetch_ignores_min_context_slot_and_refuses_processed(cluster):
    sent = cluster.history.legacy
    found = await cluster.result("getTransaction", sent.signature, {"minContextSlot": FAR_SLOT})
    assert found["slot"] == sent.slot
    error = await cluster.error("getTransaction", sent.signature, {"commitment": "processed"})
    assert error["code"] == -32602


async def test_an_unknown_account_is_null(cluster):
    reply = await cluster.result("getAccountInfo", UNKNOWN_ADDRESS, BASE64)
    assert reply["value"] is None
    assert reply["context"]["slot"] > cluster.history.versioned.slot


async def test_a_program_points_to_its_code_at_the_loaders_derived_address(cluster):
    _, account, data = await read_account(cluster, cluster.program)
    seeds = [bytes(Pubkey.from_string(cluster.program))]
    derived = Pubkey.find_program_address(seeds, Pubkey.from_string(LOADER))[0]
    assert (account["owner"], account["executable"]) == (LOADER, True)
    assert data == struct.pack("<I", 2) + bytes(derived)

    _, account, data = await read_account(cluster, str(derived))
    tag, deployed_slot, has_authority = struct.unpack_from("<IQ?", data)
    assert (account["executable"], tag, has_authority, data[45:49]) == (False, 3, True, b"\x7fELF")
    assert deployed_slot < cluster.history.pruned.slot


async def test_a_slice_of_an_account_still_tells_its_whole_size(cluster):
    window = {"offset": 0, "length": 4}
    _, account, data = await read_account(cluster, cluster.program, dataSlice=window)
    assert account.keys() == {"data", "executable", "lamports", "owner", "rentEpoch", "space"}
    assert (data, account["space"]) == (struct.pack("<I", 2), 36)


async def test_slot_hashes_has_a_fixed_size_and_begins_with_the_parent(cluster):
    slot, _, data = await read_account(cluster, SLOT_HASHES)
    (count,) = struct.unpack_from("<Q", data)
    entries = [*struct.iter_unpack("<Q32s", data[8 : 8 + 40 * count])]
    assert len(data) == 20_488
    assert all(newer > older for (newer, _), (older, _) in pairwise(entries))

    await cluster.send()
    block = await cluster.result("getBlock", slot, HEADER_ONLY)
    parent_slot, bank_hash = entries[0]
    assert parent_slot == block["parentSlot"]
    assert str(Hash(bank_hash)) != block["previousBlockhash"]


async def test_a_block_links_to_its_parent(cluster):
    slot = cluster.history.failed.slot
    block = await cluster.result("getBlock", slot, HEADER_ONLY)
    parent = await cluster.result("getBlock", block["parentSlot"], HEADER_ONLY)
    assert block.keys() == {
        "blockhash",
        "previousBlockhash",
        "parentSlot",
        "blockTime",
        "blockHeight",
    }
    assert block["previousBlockhash"] == parent["blockhash"]
    assert parent["blockTime"] <= block["blockTime"] == await cluster.result("getBlockTime", slot)


@pytest.mark.parametrize("method", ["getBlock", "getBlockTime"])
async def test_a_pruned_block_and_a_future_one_have_their_own_errors(cluster, method):
    pruned, legacy, *_ = cluster.history
    assert pruned.slot < await cluster.result("getFirstAvailableBlock") <= legacy.slot
    assert (await cluster.error(method, pruned.slot))["code"] == -32001
    assert (await cluster.error(method, FAR_SLOT))["code"] == -32004


async def test_a_subscriber_hears_the_logs_of_a_transaction(cluster, socket):
    params = {"mentions": [cluster.program]}, {"commitment": "confirmed"}
    subscription = (await exchange(socket, "logsSubscribe", *params))["result"]
    sent = await cluster.send()
    found = await cluster.result("getTransaction", sent.signature, ANY_VERSION)
    value = {"signature": sent.signature, "err": None, "logs": found["meta"]["logMessages"]}

    # The same signature can come earlier, under another slot.
    frame = await socket.receive_json(timeout=REPLY_SECONDS)
    while frame["params"]["result"]["context"]["slot"] != sent.slot:
        frame = await socket.receive_json(timeout=REPLY_SECONDS)
    result = {"context": {"slot": sent.slot}, "value": value}
    assert frame == {
        "jsonrpc": "2.0",
        "method": "logsNotification",
        "params": {"result": result, "subscription": subscription},
    }


async def test_the_best_stream_on_offer_gives_what_a_fetch_would(cluster):
    """The test validator of Agave 4.2 panics on the flag for blocks, so it gives logs."""
    reader = Reader(cluster.program, balances=True)
    heard = Heard(reader)
    async with connect([cluster.url], 50) as rpc:
        stream = LogStream(1, cluster.ws_url, cluster.program, rpc, whole=True)
        listening = asyncio.create_task(stream.run(heard, lambda: None))
        await eventually(lambda: stream.connected)
        sent = await cluster.send()
        await eventually(lambda: (stream.heard_slot or 0) >= sent.slot)
        listening.cancel()
        [listed] = (await list_page(rpc, cluster.program, sent.slot)).entries
        fetched = await fetch_reading(rpc, reader, listed)
    hint = heard.take(listed)
    assert hint.events(listed) == fetched.events[:1] != []
    assert hint.whole_reading(listed) == (fetched if cluster.streams_blocks else None)


async def test_a_subscription_can_be_ended_once(cluster, socket):
    subscription = await exchange(socket, "logsSubscribe", {"mentions": [UNKNOWN_ADDRESS]})
    assert (await exchange(socket, "logsUnsubscribe", subscription["result"]))["result"] is True
    again = await exchange(socket, "logsUnsubscribe", subscription["result"])
    assert again["error"]["code"] == -32602


async def test_the_socket_refuses_two_addresses_and_unknown_methods(cluster, socket):
    both = {"mentions": [cluster.program, UNKNOWN_ADDRESS]}
    assert (await exchange(socket, "logsSubscribe", both))["error"]["code"] == -32602
    assert (await exchange(socket, "luckSubscribe"))["error"]["code"] == -32601
