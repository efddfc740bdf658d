"""The alerting rules, the example route and the runbook."""

import re

import pytest
import yaml

from fairwatch.audit.findings import SEVERITY_OF
from tests.deploy.monitoring import ALERTMANAGER_CONFIG, PROMETHEUS_CONFIG
from tests.deploy.tools import CONFIG, RULES, output_of, rules, write_yaml
from tests.support.data import ROOT

RULE_TESTS = CONFIG / "prometheus-rules.test.yaml"
ACKNOWLEDGED = CONFIG / "prometheus-acknowledged.yaml"
ALERTS = {rule["alert"]: rule for rule in rules() if "alert" in rule}


def promtool_agrees(folder, rule_files, cases):
    """Each case is some series with their values, an expression and its value after 20 minutes."""
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": f"{value}x20"} for name, value in series],
            "promql_expr_test": [
                {"expr": expression, "eval_time": "20m", "exp_samples": [{"value": expected}]}
            ],
        }
        for series, expression, expected in cases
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


def test_every_alert_has_its_entry_in_the_runbook():
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    assert sorted(re.findall(r"^### (Fairwatch\w+)$", runbook, re.MULTILINE)) == sorted(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{name.lower()}"


def test_every_check_fires_one_alert_and_only_proof_is_critical(tmp_path):
    cases = []
    for check, severity in SEVERITY_OF.items():
        series = [(open_findings(check), 1)]
        firing = f'alertstate="firing", check="{check}"'
        pages = f'count(ALERTS{{{firing}, severity="critical"}}) or vector(0)'
        cases += [
            (series, f"count(ALERTS{{{firing}}})", 1),
            (series, pages, int(severity == "critical")),
        ]
        if severity == "info":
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
