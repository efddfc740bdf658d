"""The scenes do what they are said to do, as read from their transactions by other means."""

import json
import re
import struct
from base64 import b64decode
from hashlib import sha256
from math import comb

import pytest

from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import Chain
from fairwatch.sim.conduct import CHEATS, HONEST_WORLDS
from fairwatch.sim.wire import truncated
from tests.adversary.scenes import Scene
from tests.support import data
from tests.support.service import fairwatch

# The simulator of release 8dad686 gave these.
RELEASED = {
    "plain": "70b0a62592368c88",
    "voids": "1792a2d8bdc20787",
    "abandon": "7ebbcbbe3168cfe3",
    "false-busts": "7913f29bc422a619",
    "targeted-busts": "754ec7261c27c170",
    "timed-crash": "aa7a026f1cfcb889",
    "timed-mines": "52ce0c2456222290",
    "habits": "e57373846ad74078",
    "whale": "0f1b692f9d417769",
    "walks-away": "a67fe77a6b50afaa",
    "congestion": "572d1a490665659f",
    "outage": "6ad9aaff63142e0d",
    "short-slots": "83809408b0bd2532",
}


def played(name, games):
    scene = Scene(name)
    scene.after(games)
    return scene, scene.transactions[scene.plain_transactions :]


def payloads(transactions, event):
    """Whoever logged them, without the discriminator."""
    tag = sha256(f"event:{event}".encode()).digest()[:8]
    logged = (
        b64decode(line.removeprefix("Program data: "))
        for each in transactions
        for line in each["meta"]["logMessages"]
        if line.startswith("Program data: ")
    )
    return [each[8:] for each in logged if each.startswith(tag)]


def paid(settle):
    return int.from_bytes(settle[-8:], "little")


def stakes(transactions):
    """By the user and the nonce."""
    starts = payloads(transactions, "MinesGameStarted")
    return {each[1:41]: int.from_bytes(each[41:49], "little") for each in starts}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_behaviour_gives_the_same_transactions_for_the_same_seed(name):
    casino = SimulatedCasino(Chain(3))
    if name != "plain":
        casino.conduct = (CHEATS | HONEST_WORLDS)[name].applied_to(casino.conduct)
    assert sha256(json.dumps([*casino.play(600)]).encode()).hexdigest()[:16] == RELEASED[name]


def test_a_log_drops_whole_lines_marks_the_first_and_keeps_shorter_ones():
    lines = ["a" * 9990, "b" * 10, "c" * 5, "é" * 3, "d" * 4, "e"]
    assert truncated(lines) == ["a" * 9990, "Log truncated", "c" * 5, "d" * 4]


@pytest.mark.parametrize("name", ["padded-busts", "played-on", "skipped-counter"])
def test_a_total_cheat_pays_nothing_and_breaks_no_arithmetic(name):
    scene, transactions = played(name, 200)
    assert {*map(paid, payloads(transactions, "MinesGameSettled"))} == {0}
    assert "mismatch" not in scene.audit(200)["rounds"]["mines"]


@pytest.mark.parametrize("name", HONEST_WORLDS)
def test_an_honest_casino_takes_nothing(name):
    books = Scene(name).after(100).books
    assert books.staked > 0
    # A player who walks away from a win gets only the stake back.
    assert (books.taken != 0) == (name == "walks-away")


def test_the_books_hold_what_a_cap_of_one_unit_kept_from_the_winners():
    scene, transactions = played("unknown-cap", 200)
    staked, kept = stakes(scene.transactions), 0
    for settle in payloads(transactions, "MinesGameSettled"):
        mines, _, revealed = struct.unpack_from("<BII", settle, 105)
        if paid(settle):
            picks = revealed.bit_count()
            multiplier = 9850 * comb(25, picks) // comb(25 - mines, picks)
            kept += min(staked[settle[1:41]] * multiplier // 10_000, 2 * 10**9) - paid(settle)
    assert scene.simulated.books.taken == kept > 0


def test_the_voided_whales_are_few_and_hold_most_of_the_money():
    scene, transactions = played("whales-voided", 3000)
    staked = stakes(scene.transactions)
    voided = [staked[each[1:41]] for each in payloads(transactions, "MinesGameCancelled")]
    assert len(voided) < 0.007 * 3000
    assert sum(voided) > 0.8 * sum(staked.values())


def test_the_insider_wins_sixty_long_shots_in_a_row():
    scene, transactions = played("insider", 700)
    user = scene.simulated.players[0].user
    own = [each for each in payloads(transactions, "MinesGameSettled") if each[1:33] == user]
    marks = "".join(
        "w" if paid(each) and (mines, revealed.bit_count()) == (10, 8) else "."
        for each in own
        for mines, _, revealed in [struct.unpack_from("<BII", each, 105)]
    )
    assert re.fullmatch(r"\.?w{60}\.+", marks)


@pytest.mark.parametrize(
    ("name", "event", "share"),
    [
        ("cut-logs", "MinesGameSettled", 0.8),
        ("no-start", "MinesGameStarted", 2 / 3),
        ("endless-timeout", "MinesGameSettled", 2 / 3),
        ("junk-excuse", "MinesGameCancelled", 0.25),
        ("other-names", "MinesGameSettledV2", 1),
    ],
)
def test_an_event_is_logged_for_the_stated_share_of_games(name, event, share):
    _, transactions = played(name, 1000)
    assert len(payloads(transactions, event)) / 1000 == pytest.approx(share, abs=0.05)


def test_a_second_program_emits_a_fifth_of_games_from_inside_the_casinos_call():
    _, transactions = played("second-program", 500)
    nested = [each for each in transactions if each["meta"]["innerInstructions"]]
    assert len(payloads(nested, "MinesGameSettled")) / 500 == pytest.approx(0.2, abs=0.05)
    assert {each["meta"]["logMessages"][0] for each in nested} == {
        f"Program {data.PROGRAM} invoke [1]"
    }
    assert not any(data.reading(each).events for each in nested)


def test_strangers_pay_for_their_own_noise_and_none_of_it_is_an_event():
    scene, transactions = played("noisy-strangers", 100)
    operator = scene.simulated.chain.operator
    theirs = [
        each
        for each in transactions
        if each["transaction"]["message"]["accountKeys"][0] != operator
    ]
    kinds = {
        ("Log truncated" in each["meta"]["logMessages"], bool(each["meta"]["innerInstructions"]))
        for each in theirs
    }
    assert len(kinds) == 4
    assert not any(data.reading(each).events for each in theirs)


def test_an_upgrade_lengthens_the_settle_and_raises_the_version():
    scene, transactions = played("upgrade", 50)
    before = payloads(scene.transactions[: scene.plain_transactions], "MinesGameSettled")
    after = payloads(transactions, "MinesGameSettled")
    assert {(each[0], len(each)) for each in before} == {(1, 132), (1, 133)}
    assert {(each[0], len(each)) for each in after} == {(2, 140), (2, 141)}


def test_the_help_and_the_docs_name_every_cheat_and_world():
    names = {*CHEATS, *HONEST_WORLDS}
    helped = re.sub(r"-\s+", "-", fairwatch("demo", "--help").stdout)
    assert names <= {*re.findall(r"[a-z-]+", helped)}
    page = (data.ROOT / "docs" / "signals.md").read_text()
    assert names <= {*re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)}
