"""The Compose file, and every query against what its roles really export."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.node import Node
from tests.deploy.containers import all_running, from_service
from tests.deploy.monitoring import (
    ALERTMANAGER_CONFIG,
    PROMETHEUS_CONFIG,
    dashboard_queries,
    prometheus,
    receiver,
)
from tests.deploy.tools import CONFIG, DASHBOARD, ROLES, RULES, compose_config, rules
from tests.support.data import IDL, ROOT
from tests.support.rounds import new_chain
from tests.support.service import eventually

REQUIRED = {"FAIRWATCH_RPC": "http://127.0.0.1:1", "POSTGRES_PASSWORD": "p@ss/word"}


def services(folder, **variables):
    result = compose_config(folder, **REQUIRED | variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def mounts(service):
    bound = (each for each in service.get("volumes", []) if each["type"] == "bind")
    return {each["target"]: Path(each["source"]) for each in bound}


def test_the_stack_mounts_config_and_publishes_on_loopback_alone(tmp_path):
    stack = services(tmp_path)
    for service in stack.values():
        assert all(source.exists() for source in mounts(service).values())
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
    assert DASHBOARD in mounts(stack["grafana"]).values()
    assert ALERTMANAGER_CONFIG in mounts(stack["alertmanager"]).values()
    assert RULES in mounts(stack["prometheus"]).values()
    scraping = yaml.safe_load(PROMETHEUS_CONFIG.read_text())
    for name in scraping["rule_files"]:
        assert mounts(stack["prometheus"])[f"/etc/prometheus/{name}"] == CONFIG / name
    [discovery] = scraping["scrape_configs"][0]["dns_sd_configs"]
    assert discovery["names"] == [*ROLES]
    for role in ROLES:
        assert stack[role]["read_only"]
        assert stack[role]["environment"]["FAIRWATCH_METRICS_LISTEN"].endswith(
            f":{discovery['port']}"
        )


def test_a_missing_endpoint_is_named(tmp_path):
    result = compose_config(tmp_path, POSTGRES_PASSWORD="password")
    assert result.returncode != 0
    assert "give the URL of a Solana RPC endpoint" in result.stderr


async def test_the_roles_export_what_the_rules_dashboard_and_manual_name(
    tmp_path, topic, postgresql_url
):
    archive = Archive(new_chain())
    casino = SimulatedCasino(archive.chain)
    casino.conduct = Conduct(moves_money=True)
    casino.plant("board_mismatch")
    for block in casino.play(150):
        archive.add(block)
    shutil.copy(IDL, tmp_path / "idl.json")
    (tmp_path / "fairwatch.toml").write_text('idl = "idl.json"\n')
    async with Node(archive) as node, receiver() as (url, _received):
        stack = services(
            tmp_path,
            CASINO_DIR=str(tmp_path),
            FAIRWATCH_RPC=node.url,
            FAIRWATCH_RPC_RATE="5000",
            FAIRWATCH_FROM_SLOT=str(FIRST_SLOT),
            FAIRWATCH_WEBHOOK=f"{url}/hook",
            FAIRWATCH_ALERTS__HEARTBEAT_URL=f"{url}/alive",
        )
        addresses = topic.variables() | {"FAIRWATCH_DB": postgresql_url}
        roles = {role: from_service(stack[role], tmp_path / role, **addresses) for role in ROLES}
        targets = {container.metrics_address: ("lucky", role) for role, container in roles.items()}
        with all_running(roles.values()), prometheus(tmp_path, targets) as server:
            report = await roles["web"].http.audited(archive.slot)
            assert [each["check"] for each in report["findings"]] == ["board_mismatch"]
            await check_the_rules(server)
            await check_the_dashboard(server)
            assert await exported(roles) == documented()


async def check_the_rules(server):
    """Every selector finds series, and they have the labels that the rule groups or words by."""
    for rule in rules():
        selectors = re.findall(r"(?<![\w:])(?:fairwatch_\w+|up)\{[^}]*\}", rule["expr"])
        selectors = [each for each in selectors if 'casino=""' not in each]
        selectors += re.findall(
            r"job_(?:check|casino):[\w:]+(?<!:acknowledged)\{[^}]*\}", rule["expr"]
        )
        assert selectors, rule
        wanted = {*re.findall(r"\$labels\.(\w+)", str(rule.get("annotations")))}
        for labels in re.findall(r"\b(?:by|on) \(([^)]*)\)", rule["expr"]):
            wanted |= {*labels.split(", ")}
        # The targets here have no namespace, and these two rules join series of unlike kinds.
        wanted -= {"namespace", "program"}
        if rule.get("alert") == "FairwatchRoleMissing":
            wanted -= {"stage"}
        for selector in selectors:
            for series in await eventually(partial(server.query, selector)):
                assert wanted <= {*series["metric"]}, selector


async def check_the_dashboard(server):
    """Every query draws something, with the labels that its legend shows."""
    queries = dashboard_queries("lucky")
    assert queries
    for expression, legend in queries.items():
        assert all('casino="lucky"' in each for each in re.findall(r"\{[^}]*\}", expression))
        for series in await eventually(partial(server.query, expression)):
            assert {*re.findall(r"\{\{(\w+)\}\}", legend)} <= {*series["metric"]}, expression


async def exported(roles):
    """By name: the type, the labels and the roles that export it."""
    found = {}
    for role, container in roles.items():
        text = await (await container.metrics.request("/metrics")).text()
        for family in text_string_to_metric_families(text):
            if family.name.startswith("fairwatch_") and not family.name.endswith("_created"):
                name = family.name + "_total" * (family.type == "counter")
                labels = {label for each in family.samples for label in each.labels} - {"le"}
                _kind, its_labels, its_roles = found.setdefault(name, (family.type, set(), set()))
                its_labels |= labels
                its_roles.add(role)
    return found


def documented():
    found, roles = {}, set()
    for line in (ROOT / "docs" / "metrics.md").read_text().splitlines():
        if line.startswith("## "):
            roles = {role for role in ROLES if role in line.lower() or "Every role" in line}
        elif line.startswith("| `fairwatch_"):
            name, kind, labels = (cell.strip(" `") for cell in line.split("|")[1:4])
            found[name] = (kind, {*re.findall(r"\w+", labels)}, roles)
    return found
