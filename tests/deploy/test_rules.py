"""The alerting rules, the example route and the runbook."""

import json
import re
from collections import defaultdict

import pytest
import yaml

from fairwatch.alerts.messages import ENTRY_OF
from fairwatch.model.findings import SEVERITY_OF
from tests.deploy.monitoring import ALERTMANAGER_CONFIG, PROMETHEUS_CONFIG
from tests.deploy.tools import CONFIG, RULES, output_of, rules, write_yaml
from tests.support.data import ROOT
from tests.support.fleet import empty_node
from tests.support.service import watching

RULE_TESTS = CONFIG / "prometheus-rules.test.yaml"
ACKNOWLEDGED = CONFIG / "prometheus-acknowledged.yaml"
ALERTS = {rule["alert"]: rule for rule in rules() if "alert" in rule}
HEALTHY = {
    "up{}": "1x200",
    "fairwatch_store_up{}": "1x200",
    "fairwatch_audited_slot{}": "900000000+150x200",
    "fairwatch_chain_slot{}": "900000000+150x200",
    "fairwatch_chain_seen_timestamp_seconds{}": "0+60x200",
    "fairwatch_backlog_transactions{}": "9000-10x200",
    'fairwatch_unacknowledged_findings{severity="critical"}': "0x200",
    'fairwatch_unacknowledged_findings{severity="warning"}': "0x200",
    'fairwatch_findings_to_acknowledge{check="board_mismatch",severity="critical"}': "0x200",
    **{
        f'fairwatch_last_progress_timestamp_seconds{{stage="{stage}"}}': "0+60x200"
        for stage in ("subscriber", "verifier", "monitor")
    },
}


def promtool_agrees(folder, rule_files, cases):
    """Each case is some series with their values, an expression and its value after 20 minutes."""
    # Evaluating the rules is what takes time, so cases with the same series share that.
    questions = defaultdict(list)
    for series, expression, expected in cases:
        question = {"expr": expression, "eval_time": "20m", "exp_samples": [{"value": expected}]}
        questions[tuple(series)].append(question)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": f"{value}x20"} for name, value in series],
            "promql_expr_test": asked,
        }
        for series, asked in questions.items()
    ]
    suite = {"rule_files": [*map(str, rule_files)], "evaluation_interval": "1m", "tests": tests}
    output_of("promtool", "test", "rules", write_yaml(folder / "suite.yaml", suite))


def open_findings(check):
    labels = f'job="fairwatch",check="{check}",severity="{SEVERITY_OF[check]}"'
    return f"fairwatch_open_findings{{{labels}}}"


def test_promtool_passes_the_rules_and_their_tests():
    output_of("promtool", "check", "rules", "--lint-fatal", RULES, ACKNOWLEDGED)
    output_of("promtool", "check", "config", "--syntax-only", PROMETHEUS_CONFIG)
    output_of("promtool", "test", "rules", RULE_TESTS)


def test_every_alert_is_tested_both_silent_and_firing():
    tested = {
        (case["alertname"], bool(case["exp_alerts"]))
        for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert tested == {(name, firing) for name in ALERTS for firing in (False, True)}


def test_every_alert_fires_just_the_same_beside_a_healthy_casino(tmp_path):
    """The rules' own tests, as those of one casino among two."""
    suite = yaml.safe_load(RULE_TESTS.read_text()) | {"rule_files": [str(RULES)]}
    suite["tests"] = [
        json.loads(json.dumps(test))
        for test in suite["tests"]
        if test.get("input_series") and "casino=" not in str(test["input_series"])
    ]
    assert len(suite["tests"]) > 25
    for test in suite["tests"]:
        for each in test["input_series"]:
            each["series"] = each["series"].replace("{", '{casino="troubled",')
        test["input_series"] += [
            {"series": series.replace("{", '{job="fairwatch",casino="healthy",'), "values": values}
            for series, values in HEALTHY.items()
        ]
        test["input_series"].append(
            {"series": 'up{job="fairwatch",casino="troubled",instance="z"}', "values": "1x200"}
        )
        for case in test["alert_rule_test"]:
            for alert in case["exp_alerts"]:
                alert["exp_labels"]["casino"] = "troubled"
    output_of("promtool", "test", "rules", write_yaml(tmp_path / "suite.yaml", suite))


def test_no_rule_or_route_drops_the_casino():
    lists = re.findall(r"\b(?:by|on) \(([^)]*)\)", " ".join(each["expr"] for each in rules()))
    routing = yaml.safe_load(ALERTMANAGER_CONFIG.read_text())
    lists += [routing["route"]["group_by"], *(each["equal"] for each in routing["inhibit_rules"])]
    # The exception looks for targets without the label beside targets with it.
    assert [each for each in lists if "casino" not in each] == ["namespace, job"]


async def test_every_alert_has_its_entry_in_the_runbook_that_is_served(sqlite_url):
    async with empty_node() as node, watching(node, db=sqlite_url) as service:
        page = await (await service.request("/runbook")).text()
    anchors = {*re.findall(r'<h\d id="([^"]+)"', page)}
    assert {name.lower() for name in (*ALERTS, *ENTRY_OF.values())} <= anchors
    assert {*re.findall(r'href="#([^"]+)"', page)} <= anchors
    assert not re.search(r'href="[^"]*\.(md|yaml)', page)
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    assert sorted(re.findall(r"^### (Fairwatch\w+)$", runbook, re.MULTILINE)) == sorted(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"http://127.0.0.1:8780/runbook#{name.lower()}"


def test_every_check_fires_one_alert_and_only_proof_is_critical(tmp_path):
    cases = []
    for check, severity in SEVERITY_OF.items():
        series = [(open_findings(check), 1)]
        harmless = check in (
            "payment_surplus",
            "draw_predictable",
            "terms_improved",
            "dust_overdue",
        )
        firing = f'alertstate="firing", check="{check}"'
        pages = f'count(ALERTS{{{firing}, severity="critical"}}) or vector(0)'
        cases += [
            (series, f"count(ALERTS{{{firing}}}) or vector(0)", int(not harmless)),
            (series, pages, int(severity == "critical")),
        ]
        if entry := ENTRY_OF.get(check):
            cases.append((series, f'count(ALERTS{{{firing}, alertname="{entry}"}})', 1))
        if severity == "info" and not harmless:
            cases.append((series, f'count(ALERTS{{{firing}, about="watchdog"}})', 1))
    promtool_agrees(tmp_path, [RULES], cases)


def test_the_example_acknowledgement_works_once_uncommented(tmp_path):
    acknowledged = tmp_path / "acknowledged.yaml"
    acknowledged.write_text(ACKNOWLEDGED.read_text().replace("#     ", "      "))
    firing = 'count(ALERTS{alertname="FairwatchMismatch"}) or vector(0)'
    cases = [
        ([(open_findings("board_mismatch"), 1)], firing, 0),
        ([(open_findings("board_mismatch"), 2)], firing, 1),
        ([(open_findings("payout_mismatch"), 1)], firing, 1),
    ]
    promtool_agrees(tmp_path, [acknowledged, RULES], cases)


@pytest.mark.parametrize(
    ("alert", "receivers"),
    [
        ("FairwatchMismatch", "on-call,auditors"),
        ("FairwatchVoidRate", "auditors"),
        ("FairwatchChainNotSeen", "on-call"),
        ("FairwatchCoverageGap", "operators"),
    ],
)
def test_the_example_route(alert, receivers):
    labels = [f"{name}={value}" for name, value in ALERTS[alert]["labels"].items()]
    route = ["config", "routes", "test", f"--config.file={ALERTMANAGER_CONFIG}"]
    assert output_of("amtool", *route, *labels).strip() == receivers
