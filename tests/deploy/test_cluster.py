"""The chart's life on a real API server, which refuses what `helm template` lets through."""

import json
import re
import shlex

import pytest

from tests.deploy.cluster import running_cluster
from tests.deploy.test_chart import DISTRIBUTED, EMBEDDED, LEAST
from tests.deploy.tools import CHART, write_yaml
from tests.support.data import DATA, ROOT

pytestmark = pytest.mark.xdist_group("kubernetes")

RELEASED_CHART = DATA / "released" / "chart-0.1.0.tgz"
CONFIG = "rpc_rate = 7\n"
KINDS = {
    "/api/v1": ["configmaps", "services", "persistentvolumeclaims", "serviceaccounts"],
    "/apis/apps/v1": ["deployments"],
    "/apis/autoscaling/v2": ["horizontalpodautoscalers"],
    "/apis/policy/v1": ["poddisruptionbudgets"],
    "/apis/networking.k8s.io/v1": ["ingresses"],
    "/apis/monitoring.coreos.com/v1": ["servicemonitors", "prometheusrules"],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as started:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            started.add_kind("monitoring.coreos.com", kind)
        yield started


def objects(cluster, namespace):
    """By kind and name: the object's identity, and what it holds."""
    return {
        (kind, each["metadata"]["name"]): (
            each["metadata"]["uid"],
            each.get("spec", each.get("data")),
        )
        for api, kinds in KINDS.items()
        for kind in kinds
        for each in json.loads(cluster.call(f"{api}/namespaces/{namespace}/{kind}"))["items"]
    }


def identities(held):
    return {name: uid for name, (uid, _content) in held.items()}


def runbook_command():
    [command] = re.findall(r"`helm (upgrade [^`]+)`", (ROOT / "docs" / "runbook.md").read_text())
    return [CHART if word == "deploy/helm" else word for word in shlex.split(command)]


@pytest.mark.parametrize("mode", ["embedded", "distributed"])
def test_install_upgrade_from_the_first_release_and_roll_back(cluster, mode, tmp_path):
    def helm(*arguments):
        result = cluster.helm(*arguments, "--namespace", mode)
        assert result.returncode == 0, result.stderr
        assert "would violate" not in result.stderr
        return objects(cluster, mode)

    strict = {"pod-security.kubernetes.io/warn": "restricted"}
    cluster.call("/api/v1/namespaces", {"metadata": {"name": mode, "labels": strict}})
    chosen = {"embedded": EMBEDDED, "distributed": DISTRIBUTED}[mode]
    chosen = chosen | {"config": CONFIG, "prometheusRule": {"enabled": True}}
    values = write_yaml(tmp_path / "values.yaml", chosen)
    released = helm("install", "fairwatch", RELEASED_CHART, "--values", values)
    deployments = [name for kind, name in released if kind == "deployments"]
    assert len(deployments) == (1 if mode == "embedded" else 4)

    command = runbook_command()
    careless = [word for word in command if word != "--reuse-values"]
    refusal = cluster.helm(*careless, "--namespace", mode)
    assert refusal.returncode != 0 and "add --reuse-values" in refusal.stderr
    assert objects(cluster, mode) == released

    # These values would make a working release, but a different one.
    partial = write_yaml(tmp_path / "partial.yaml", LEAST | {"program": chosen["program"]})
    refusal = cluster.helm(*careless, "--values", partial, "--namespace", mode)
    lost = {*re.search(r"would lose (.*?)\. To keep", refusal.stderr)[1].split(", ")}
    assert {"fairwatch.toml", "FAIRWATCH_FROM_SLOT"} <= lost
    assert ({"FAIRWATCH_KAFKA", "FAIRWATCH_WEBHOOK"} <= lost) == (mode == "distributed")
    assert objects(cluster, mode) == released

    upgraded = helm(*command)
    assert identities(upgraded) == identities(released)
    assert upgraded["configmaps", "fairwatch"][1] == {"fairwatch.toml": CONFIG}
    rules = json.dumps(upgraded["prometheusrules", "fairwatch"])
    assert "vector(3)" in rules and "https://audit.example/runbook#fairwatchmismatch" in rules
    for name in deployments:
        pod = upgraded["deployments", name][1]["template"]
        assert pod["metadata"]["labels"]["helm.sh/chart"] != "fairwatch-0.1.0"

    emptying = [*command, "--set", "config="]
    refusal = cluster.helm(*emptying, "--namespace", mode)
    advice = shlex.split(re.search(r"If you mean it, add (.*)\.", refusal.stderr)[1])
    assert advice == ["--set", "drop={fairwatch.toml}"]
    emptied = helm(*emptying, *advice)
    assert emptied["configmaps", "fairwatch"][1] == {"fairwatch.toml": "version = 1\n"}

    assert helm("rollback", "fairwatch", "1") == released

    kept = helm("uninstall", "fairwatch")
    assert [*kept] == [("persistentvolumeclaims", "fairwatch")] * (mode == "embedded")
    fresh = helm("install", "fairwatch", CHART, "--values", values)
    assert fresh.keys() == released.keys()
    assert identities(kept).items() <= identities(fresh).items()
