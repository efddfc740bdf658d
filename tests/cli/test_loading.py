"""A command's module is imported only when that command is run."""

import subprocess
import sys

import pytest
from typer.testing import CliRunner

from fairwatch.cli.app import SUMMARIES, app
from tests.support.data import HISTORY, IDL

SERVICE_LIBRARIES = {"aiohttp", "aiokafka", "fastapi", "jinja2", "sqlalchemy", "websockets"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fairwatch", *map(str, arguments)]
    timings = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in timings}


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_load_no_command(flag):
    ours = {name for name in imported_by(flag) if name.startswith("fairwatch.")}
    assert ours == {f"fairwatch.{name}" for name in ("cli", "cli.app", "cli.options", "errors")}


def test_an_audit_of_files_loads_no_network_web_or_database_library():
    modules = imported_by("audit", HISTORY, "--idl", IDL)
    assert "fairwatch.engine.offline" in modules
    assert not modules & SERVICE_LIBRARIES


@pytest.mark.parametrize("name", SUMMARIES)
def test_each_listed_command_loads_and_begins_its_help_with_its_summary(name):
    result = CliRunner().invoke(app, [name, "--help"])
    assert result.exit_code == 0
    assert " ".join(result.output.split("\n\n")[1].split()).startswith(SUMMARIES[name])
