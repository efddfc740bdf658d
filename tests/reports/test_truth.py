"""Each sentence of a report, against the simulator's own books."""

import json
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from fairwatch.chain.keys import account_of, from_base58, to_base58
from fairwatch.cli.compare import compare_files
from fairwatch.engine.storage import StoredRound
from fairwatch.model.rounds import Money, Play
from fairwatch.sim import wire
from fairwatch.store.finding_lists import FindingFilter, count_findings, findings_page
from fairwatch.store.summary import AssuranceReader
from fairwatch.text.language import LANGUAGES
from fairwatch.text.plain import assurance_json, message_of
from fairwatch.web.pages.views import Luck, luck_of
from fairwatch.web.reports import report_html
from tests.adversary.scenes import Scene
from tests.adversary.table import VICTIM, Table
from tests.reports.support import DAY, MARCH_1, lacks, of_files, of_store, statement_of, timed
from tests.reports.test_stored import rewrite
from tests.support import data
from tests.support.rounds import BOB, landed, mines_round
from tests.support.service import fairwatch
from tests.support.stored import store, upgraded

EN = LANGUAGES["en"]


def by_day(*acts):
    """Each act plays at the table for a day, from the last of February."""
    table, times = Table(), []
    for day, act in enumerate(acts, -1):
        act(table)
        times += [MARCH_1 + day * DAY] * (len(table.transactions) - len(times))
    return timed(table.transactions, times)


def edges(*values):
    return lambda table: [table.play(25, edge_bps=each) for each in values]


def cancelling(played, cancelled):
    def act(table):
        table.play(played)
        for _ in range(cancelled):
            start, _settle = table.deal()
            table.send(start, wire.MinesCancelled(start.user, start.nonce, start.amount))

    return act


def bound(report, check):
    return next(e for e in report["assurance"] if (e["game"], e["check"]) == ("mines", check))


def test_a_raised_edge_belongs_to_each_day_until_it_is_put_back(database):
    history = by_day(edges(150, 3000), edges(3000, 2000), edges(2000, 150), edges(150))
    store(database, history, up_to=history[-1]["slot"] + 10_000)
    for number, held in ((0, True), (1, True), (2, False)):
        day, first = f"2026-03-0{number + 1}", MARCH_1 // DAY + number
        wanted = FindingFilter(days=range(first, first + 1))
        with database.read() as session:
            listed = {e.finding.id for e in findings_page(session, wanted, None, 9)[0]}
            assert count_findings(session, wanted).rows == len(listed)
        for report in of_files(history, None, day, day), of_store(database, None, day, day):
            assert (report["state"] == "suspicion") == bool(listed) == held
            assert {each["id"] for each in report["findings"]} == listed


def test_a_warning_gives_the_periods_own_voids():
    history = by_day(cancelling(30, 7), cancelling(30, 39))
    report = of_files(history, None, "2026-02", "2026-02")
    (warning,) = (e for e in report["findings"] if e["check"] == "void_rate")
    assert (report["rounds"]["mines"]["void"], warning["observed"]) == (7, "7 voids of 37 closed")
    assert "covers other days too" in warning["message"]
    assert "other days" not in json.dumps(of_files(history)["findings"])


def test_unpaid_wins_count_as_withheld_in_reports_and_on_the_dashboard(sqlite_database, tmp_path):
    scene = Scene("unpaid")
    books = scene.after(500).books
    report = of_files(scene.transactions, scene.casino)
    (money,) = (each for each in report["money"] if each["game"] == "mines")
    assert int(report["harm_totals"][0]["shortfall"]) == pytest.approx(books.taken, rel=0.02)
    withheld = books.taken / (books.taken + int(money["paid"]))
    assert withheld > 0.4 and money["actual_return"] < 0.6 and money["paid_unchecked"] == "0"
    # The service gives an unpaid win time to be claimed.
    store(sqlite_database, scene.transactions, scene.casino, up_to=scene.after(500).slot + 20_000)
    with sqlite_database.read() as session:
        live = {"assurance": [*map(assurance_json, AssuranceReader(scene.casino)(session))]}
    for each in (bound(report, "return_shortfall"), bound(live, "return_shortfall")):
        assert each["at_most"] > withheld and "declared" not in each["message"]
    with sqlite_database.write() as session:
        # As the last release counted it.
        session.tallies.add("mines", None, [("paid", int(report["harm_totals"][0]["shortfall"]))])
    with upgraded(sqlite_database, tmp_path) as session:
        assert session.tallies.total("mines", "paid") == int(money["paid"])


def test_bounds_say_what_they_count_and_cancels_are_priced(sqlite_database):
    history = by_day(cancelling(120, 2))
    store(sqlite_database, history)
    with sqlite_database.read() as session:
        live = {"assurance": [*map(assurance_json, AssuranceReader(data.casino())(session))]}
    start, _ = mines_round(mines=3)
    # Clearing a board with three mines has one chance in 2,300.
    most = 2 * min(start.amount * 2300 * (10_000 - start.edge_bps) // 10_000, start.max_payout)
    report = of_files(history)
    (money,) = report["money"]
    assert (money["cancelled_stakes"], money["cancelled_most_won"]) == (
        f"{2 * start.amount}",
        f"{most}",
    )
    for each in report, live:
        assert f"could have won at most {most}" in bound(each, "void_rate")["message"].replace(
            ",", ""
        )
        assert "house’s own games" in bound(each, "loss_rate")["message"]
        assert "as declared" in bound(each, "return_shortfall")["message"]
    assert "Declared return" in report_html(statement_of(history), EN)


def test_an_insider_is_not_said_to_lose():
    scene = Scene("insider")
    scene.after(600)
    insider = scene.simulated.players[0].address
    findings = statement_of(scene.transactions).report.findings
    own = [each for each in findings if each.player == insider]
    assert own
    for each in own:
        assert "lose more" not in message_of(each) and "loses more" not in EN.meaning(each)


def test_a_robbed_player_is_said_to_lose():
    history = by_day(lambda table: (table.play(200), table.play(80, VICTIM, robbed=True)))
    (own,) = (
        e for e in statement_of(history).report.findings if e.player and e.check == "loss_rate"
    )
    assert "loses more often" in EN.meaning(own)


def test_a_player_whose_wins_were_played_on_is_not_told_that_all_is_usual(sqlite_database):
    scene = Scene("played-on")
    scene.after(500)
    store(sqlite_database, scene.transactions[scene.plain_transactions :])
    with sqlite_database.read() as session:
        rounds = session.rounds.page(("", ""), 5000)
    for player in scene.simulated.players:
        luck = luck_of(each for each in rounds if each.player == player.address)
        assert luck.reading in ("behind", "unlucky")


@pytest.mark.parametrize(("won", "reading"), [(0, "behind"), (200, "usual"), (900, "ahead")])
def test_the_money_counts_on_both_sides(won, reading):
    luck = Luck()
    for draw in [0.25, 0.75] * 50:
        luck.add(Play(draw=draw, fair_return=1), Money(100, won * (draw > 0.5)), None)
    assert luck.reading == reading


def test_rounds_stored_without_terms_are_said_to_lack_them(sqlite_database):
    store(sqlite_database, landed(*mines_round()))
    assert "terms" not in lacks(of_store(sqlite_database))
    rewrite(
        sqlite_database,
        lambda e: StoredRound(changed(e.round, terms=None), e.context, e.events, 1),
    )
    assert "terms" in lacks(of_store(sqlite_database))


def report(tmp_path, name, history, *flags):
    source = data.write_lines(tmp_path / f"{name}.jsonl", history)
    flags = "--idl", data.IDL, "--rounds", tmp_path / f"{name}.csv", "--json", *flags
    (tmp_path / f"{name}.json").write_text(text := fairwatch("report", source, *flags).stdout)
    return json.loads(text)


def test_compare_names_rounds_that_never_closed(tmp_path, capsys):
    history = landed(*mines_round(), *(mines_round(BOB, nonce)[0] for nonce in range(60)))
    whole, fewer = report(tmp_path, "whole", history), report(tmp_path, "fewer", history[:2])
    assert whole["digest"] == fewer["digest"]
    for kind in ("csv", "json"):
        assert compare_files(tmp_path / f"whole.{kind}", tmp_path / f"fewer.{kind}", as_json=True)
        named = {each["round"] for each in json.loads(capsys.readouterr().out)["rounds"]}
        assert named == {f"{to_base58(BOB)}:{nonce}" for nonce in range(60)}
    del fewer["unclosed"]
    (tmp_path / "old.json").write_text(json.dumps(fewer))
    listed = (tmp_path / "fewer.csv").read_text()
    (tmp_path / "old.csv").write_text(listed.replace("state,", "").replace("closed,", ""))
    for kind in ("csv", "json"):
        assert not compare_files(
            tmp_path / f"whole.{kind}", tmp_path / f"old.{kind}", as_json=False
        )
        assert "same closed rounds" in capsys.readouterr().out


def test_a_complainants_statement_is_signed_and_chained(tmp_path):
    start, settle = mines_round(BOB)
    history = landed(*mines_round(), start, replace(settle, payout=settle.payout - 9))
    earlier, page = report(tmp_path, "earlier", history[:2]), tmp_path / "page.html"
    flags = "--auditor", "A & B", "--opinion", "<script>x</script>", "--html", page
    flags += "--previous", tmp_path / "earlier.json", "--player", to_base58(BOB)
    own = report(tmp_path, "own", history, *flags)
    assert (own["auditor"], own["previous_digest"]) == ("A & B", earlier["digest"])
    assert (own["rounds"], own["harm"][0]["shortfall"]) == ({"mines": {"mismatch": 1}}, "9")
    assert [each["paid"] for each in own["player_rounds"]] == [str(settle.payout - 9)]
    assert "&lt;script&gt;" in page.read_text() and "<script" not in page.read_text()


@pytest.mark.parametrize("seed", ["user", "player"])
def test_a_complainant_is_found_by_wallet_whatever_text_derives_their_account(seed):
    account = account_of(data.PROGRAM, seed, to_base58(BOB))
    history = landed(*mines_round(), *mines_round(from_base58(account)))
    own = of_files(history, player=to_base58(BOB))
    assert [each["round"] for each in own["player_rounds"]] == [f"{account}:0"]


@pytest.mark.parametrize(
    "flags", [("--player", "bob"), ("--previous", "abc"), ("--opinion", "\x1b[2J")]
)
def test_a_bad_flag_is_named(flags):
    result = fairwatch("report", data.HISTORY, *flags)
    assert (result.returncode, flags[0] in result.stderr) == (2, True)


def test_findings_of_a_kind_are_grouped_on_the_page():
    scene = Scene("cut-logs")
    scene.after(300)
    statement = statement_of(scene.transactions)
    cut = sum(each["check"] == "logs_truncated" for each in statement.to_json()["findings"])
    page = report_html(statement, EN)
    assert cut > 40 and f"{cut} findings</h3>" in page and page.count('class="finding ') < 15
