"""Other people's programs, and what they make of our files."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from tests.support.data import ROOT
from tests.support.service import PATIENCE_SECONDS

CONFIG = ROOT / "config"
CHART = ROOT / "deploy" / "helm"
RULES = CONFIG / "prometheus-rules.yaml"
DASHBOARD = CONFIG / "grafana-dashboard.json"
ROLES = ("subscriber", "verifier", "monitor", "web")


def find(*names):
    path = os.pathsep.join([str(ROOT / ".cache" / "tools" / "bin"), os.environ["PATH"]])
    for name in names:
        if found := shutil.which(name, path=path):
            return found
    pytest.skip(f"needs {names[0]}: .ci/run installs it")


def attempt(name, *arguments, **options):
    command = [find(name), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )


def output_of(name, *arguments, **options):
    result = attempt(name, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def background(command, log_path, **options):
    """Prints the program's log at the end, which pytest shows if the test failed."""
    with log_path.open("w") as log:
        child = subprocess.Popen(command, stdout=log, stderr=log, **options)
    try:
        yield child
    finally:
        child.kill()
        child.wait()
        print(f"--- {log_path.name}\n{log_path.read_text()[-3000:]}")


def write_yaml(path, value):
    path.write_text(yaml.safe_dump(value))
    return path


def rules():
    return [
        rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]
    ]


def render(values, *flags, release="audit", chart=CHART):
    """The chart's objects, by kind and name."""
    arguments = ["template", release, chart, "--namespace", "casino", "--values", "-", *flags]
    text = output_of("helm", *arguments, input=json.dumps(values))
    objects = [each for each in yaml.safe_load_all(text) if each]
    named = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    assert len(named) == len(objects), "two objects share a name"
    return named


def of_kind(objects, kind):
    return [each for (its_kind, _name), each in objects.items() if its_kind == kind]


def compose_config(folder, **variables):
    """Have Compose check and expand the file. That needs no engine."""
    environment = {"HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none", **variables}
    arguments = ["--file", ROOT / "deploy" / "compose.yaml", "--env-file", os.devnull]
    return attempt("docker-compose", *arguments, "config", "--format", "json", env=environment)
