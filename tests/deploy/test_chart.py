"""What the Helm chart renders. `test_started.py` runs it."""

import json
import re
from functools import cache

import kubernetes_validate
import pytest

from tests.deploy.tools import (
    CHART,
    DASHBOARD,
    ROLES,
    attempt,
    of_kind,
    output_of,
    render,
    rules,
    write_yaml,
)
from tests.support.data import PROGRAM

OPTIONS = {
    "program": PROGRAM,
    "fromSlot": 400_000_000,
    "ingress": {"enabled": True, "host": "audit.example", "tlsSecret": "tls", "className": "edge"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "prometheusRule": {
        "enabled": True,
        "runbookUrl": "https://wiki.example/runbook",
        "acknowledged": {"board_mismatch": 3},
    },
    "grafanaDashboard": {"enabled": True},
    "imagePullSecrets": [{"name": "pull"}],
    "nodeSelector": {"pool": "audit"},
    "tolerations": [{"key": "audit", "operator": "Exists"}],
    "priorityClassName": "high",
    "extraEnv": [{"name": "FAIRWATCH_LOG_LEVEL", "value": "debug"}],
}
EMBEDDED = OPTIONS | {"secrets": {"rpc": {"value": "https://rpc.example/hush"}}}
DISTRIBUTED = OPTIONS | {
    "mode": "distributed",
    "secrets": {
        "rpc": {"existingSecret": "mine", "key": "endpoint"},
        "db": {"existingSecret": "mine"},
        "kafkaPassword": {"value": "hush"},
        "webhook": {"value": "https://hooks.example/hush"},
    },
    "kafka": {
        "brokers": ["one.example:9093", "two.example:9093"],
        "securityProtocol": "SASL_SSL",
        "saslMechanism": "SCRAM-SHA-512",
        "saslUsername": "fairwatch",
        "tls": {"existingSecret": "kafka-ca"},
    },
    "verifier": {"autoscaling": {"enabled": True}},
}
LEAST = {"secrets": {"rpc": {"existingSecret": "mine"}}}
MODES = {"defaults": LEAST, "embedded": EMBEDDED, "distributed": DISTRIBUTED}
# The Prometheus Operator's own kinds, which Kubernetes' schemas do not cover.
CUSTOM_KINDS = {"ServiceMonitor", "PrometheusRule"}

each_mode = pytest.mark.parametrize("mode", MODES)


@cache
def rendered(mode):
    return render(MODES[mode])


def pods(objects):
    templates = (each["spec"]["template"] for each in of_kind(objects, "Deployment"))
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in templates}


def variables(pod):
    return {each["name"]: each for each in pod["spec"]["containers"][0]["env"]}


def selected_by(selector, objects):
    return {
        name
        for name, pod in pods(objects).items()
        if selector.items() <= pod["metadata"]["labels"].items()
    }


@each_mode
def test_helm_finds_nothing_to_warn_of(mode, tmp_path):
    values = write_yaml(tmp_path / "values.yaml", MODES[mode])
    output_of("helm", "lint", "--strict", CHART, "--values", values)


@pytest.mark.parametrize(("mode", "version"), [("embedded", "1.37"), ("distributed", "1.27")])
def test_every_object_fits_the_kubernetes_schemas(mode, version):
    built_in = [each for each in rendered(mode).values() if each["kind"] not in CUSTOM_KINDS]
    assert {"Deployment", "Service", "Ingress"} <= {each["kind"] for each in built_in}
    for each in built_in:
        kubernetes_validate.validate(each, version, strict=True)


@each_mode
def test_pods_are_restricted_and_bounded(mode):
    for pod in pods(rendered(mode)).values():
        [container] = pod["spec"]["containers"]
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert pod["spec"]["automountServiceAccountToken"] is False
        assert pod["spec"]["enableServiceLinks"] is False
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert container["resources"]["limits"]["memory"]
        assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_embedded_mode_is_one_pod_on_a_claim_that_is_kept():
    objects = rendered("embedded")
    [deployment] = of_kind(objects, "Deployment")
    assert deployment["spec"]["replicas"] == 1
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}
    volumes = {each["name"]: each for each in deployment["spec"]["template"]["spec"]["volumes"]}
    claim = objects["PersistentVolumeClaim", volumes["data"]["persistentVolumeClaim"]["claimName"]]
    assert claim["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert not of_kind(objects, "PodDisruptionBudget")
    for service in of_kind(objects, "Service"):
        assert service["spec"]["publishNotReadyAddresses"]
        assert selected_by(service["spec"]["selector"], objects) == {"embedded"}


def test_distributed_mode_is_a_workload_for_each_role():
    objects = rendered("distributed")
    assert not of_kind(objects, "PersistentVolumeClaim")
    for role in ROLES:
        assert pods(objects)[role]["spec"]["containers"][0]["args"] == ["run", "--role", role]
        for kind in ("Deployment", "PodDisruptionBudget"):
            selector = objects[kind, f"audit-fairwatch-{role}"]["spec"]["selector"]["matchLabels"]
            assert selected_by(selector, objects) == {role}
    public, metrics = (objects["Service", f"audit-fairwatch{end}"] for end in ("", "-metrics"))
    assert selected_by(public["spec"]["selector"], objects) == {"web"}
    assert selected_by(metrics["spec"]["selector"], objects) == {*ROLES}
    [monitor] = of_kind(objects, "ServiceMonitor")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    assert wanted <= metrics["metadata"]["labels"].items()
    assert not wanted <= public["metadata"]["labels"].items()


def test_an_upgrade_leaves_the_verifiers_number_to_the_autoscaler():
    objects = rendered("distributed")
    [autoscaler] = of_kind(objects, "HorizontalPodAutoscaler")
    target = autoscaler["spec"]["scaleTargetRef"]
    assert target["name"] == "audit-fairwatch-verifier"
    assert "replicas" not in objects[target["kind"], target["name"]]["spec"]


def test_a_role_gets_only_its_own_secrets():
    objects = rendered("distributed")
    secrets = {
        role: {name.removeprefix("FAIRWATCH_") for name, each in env.items() if "valueFrom" in each}
        for role, env in ((role, variables(pod)) for role, pod in pods(objects).items())
    }
    assert secrets == {
        "subscriber": {"DB", "RPC", "BROKER__SASL_PASSWORD"},
        "verifier": {"DB", "BROKER__SASL_PASSWORD"},
        "monitor": {"DB", "RPC", "WEBHOOK"},
        "web": {"DB"},
    }
    reference = variables(pods(objects)["monitor"])["FAIRWATCH_RPC"]["valueFrom"]
    assert reference == {"secretKeyRef": {"name": "mine", "key": "endpoint"}}
    assert "hush" not in json.dumps([*objects.values()])


def test_a_slot_keeps_its_digits_and_links_follow_the_ingress():
    environment = variables(pods(rendered("embedded"))["embedded"])
    assert environment["FAIRWATCH_FROM_SLOT"]["value"] == "400000000"
    assert environment["FAIRWATCH_PUBLIC_URL"]["value"] == "https://audit.example"
    from_genesis = variables(pods(render(LEAST | {"fromSlot": 0}))["embedded"])
    assert from_genesis["FAIRWATCH_FROM_SLOT"]["value"] == "0"


@pytest.mark.parametrize(
    "change", [{"config": "rpc_rate = 9"}, {"idl": "{}"}, {"secrets": {"rpc": {"value": "x"}}}]
)
def test_a_changed_file_or_secret_replaces_the_pod(change):
    before, after = (
        pods(each)["embedded"] for each in (rendered("defaults"), render(LEAST | change))
    )
    assert before["metadata"]["annotations"] != after["metadata"]["annotations"]


def test_the_longest_release_name_gives_valid_names():
    assert max(len(name) for _kind, name in render(DISTRIBUTED, release="r" * 53)) <= 63


def test_the_rules_are_those_of_config_narrowed_to_the_release(tmp_path):
    objects = rendered("distributed")
    [rule_object], [monitor] = (of_kind(objects, kind) for kind in sorted(CUSTOM_KINDS))
    output_of("promtool", "check", "rules", write_yaml(tmp_path / "r.yaml", rule_object["spec"]))
    relabelings = monitor["spec"]["endpoints"][0]["relabelings"]
    target = {each["targetLabel"]: each["replacement"] for each in relabelings[:2]}
    assert target == {"job": "audit-fairwatch", "casino": "audit"}
    release = 'job="audit-fairwatch", namespace="casino", casino="audit"'
    *carried, acknowledged = (
        rule for group in rule_object["spec"]["groups"] for rule in group["rules"]
    )
    for ours, source in zip(carried, rules(), strict=True):
        assert ours["expr"].replace(release, 'job="fairwatch"') == source["expr"]
        selectors = re.findall(r"(?:fairwatch_[\w:]+|\bup\b)(\{[^}]*\})?", ours["expr"])
        assert selectors
        assert all(release in each for each in selectors), ours["expr"]
        if "alert" in ours:
            entry = f"https://wiki.example/runbook#{ours['alert'].lower()}"
            assert ours["annotations"] == source["annotations"] | {"runbook_url": entry}
    assert acknowledged["labels"] == target | {"namespace": "casino", "check": "board_mismatch"}
    assert acknowledged["expr"] == "vector(3)"


def test_a_packaged_chart_carries_the_dashboard_of_config(tmp_path):
    output_of("helm", "package", CHART, "--destination", tmp_path)
    [package] = tmp_path.glob("*.tgz")
    objects = render(LEAST | {"grafanaDashboard": {"enabled": True}}, chart=package)
    carried = objects["ConfigMap", "audit-fairwatch-dashboard"]["data"]["fairwatch.json"]
    assert carried == DASHBOARD.read_text()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"mode": "cluster"}, "mode"),
        ({"secrets": {}}, "needs an RPC address"),
        ({"secrets": {"rpc": {"value": " "}}, "config": "#rpc = []\nrpc_rate = 1"}, "RPC address"),
        ({"prometheusRule": {"runbookUrl": "wiki/runbook"}}, "runbookUrl"),
        ({"secrets": {"rcp": {"value": "x"}}}, "rcp"),
        ({"fromSlot": "soon"}, "fromSlot"),
        ({"mode": "distributed"}, "Set kafka.brokers"),
        (DISTRIBUTED | LEAST, "needs PostgreSQL"),
        (DISTRIBUTED | {"verifier": {"replicas": 13}}, "More verifiers than partitions"),
        (DISTRIBUTED | {"kafka": {"brokers": ["one.example:9092"]}}, "set both kafka.saslUsername"),
        ({"kafka": {"brokers": ["one.example:9092"]}}, "Set mode=distributed"),
        ({"secrets": {"rpc": {"value": "x", "existingSecret": "y"}}}, "not both"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
    ],
)
def test_bad_values_are_refused_by_name(values, words):
    result = attempt("helm", "template", CHART, "--values", "-", input=json.dumps(LEAST | values))
    assert result.returncode != 0
    assert words in result.stderr.partition("Error:")[2]


def test_an_upgrade_that_keeps_only_the_rpc_address_is_refused():
    arguments = "template", CHART, "--is-upgrade", "--values", "-"
    result = attempt("helm", *arguments, input=json.dumps(LEAST))
    assert result.returncode != 0
    assert re.search("name no program.*add --reuse-values", result.stderr)
    assert render(EMBEDDED, "--is-upgrade") == rendered("embedded")


@pytest.mark.parametrize(
    "values",
    [
        {"config": 'version = 1\nrpc = ["https://rpc.example"]'},
        {"extraEnv": [{"name": "FAIRWATCH_RPC", "value": "https://rpc.example"}]},
    ],
)
def test_an_rpc_address_may_come_by_another_way(values):
    assert pods(render(values)).keys() == {"embedded"}
