"""What can be checked of the image without building it, and of the package that it installs."""

import asyncio
import json
import re
import subprocess
import sys
import zipfile

import yaml
from hatchling.builders.sdist import SdistBuilder

from fairwatch import __version__
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.deploy.tools import CHART
from tests.support.data import ROOT
from tests.support.rounds import new_chain
from tests.support.service import watching

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def test_the_build_context_lets_through_what_is_copied_and_no_more():
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    patterns = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in patterns
    assert copied == {each[1:] for each in patterns if each.startswith("!")}
    assert all((ROOT / source).exists() for source in copied)


def test_the_chart_runs_this_version_as_the_images_user():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__
    context = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert f"\nUSER {context['runAsUser']}:{context['runAsGroup']}\n" in DOCKERFILE


async def test_the_health_check_passes_only_while_the_service_runs(sqlite_url):
    _python, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.+)$", DOCKERFILE, re.M)[1])

    async def check(url):
        variables = {"FAIRWATCH_LISTEN": url.removeprefix("http://")}
        probe = await asyncio.create_subprocess_exec(sys.executable, *arguments, env=variables)
        return await probe.wait()

    async with Node(Archive(new_chain())) as node, watching(node, db=sqlite_url) as service:
        await service.ready()
        assert await check(service.url) == 0
    assert await check(service.url) == 1


def test_the_runbook_reaches_a_wheel_that_is_built_from_the_source_archive(tmp_path):
    """In the source it is a symbolic link, which leads out of the package."""
    [archive] = SdistBuilder(str(ROOT)).build(directory=str(tmp_path))
    flags = "--quiet --no-index --no-deps --no-build-isolation --disable-pip-version-check"
    command = [sys.executable, "-m", "pip", "wheel", *flags.split(), "--no-cache-dir", archive]
    subprocess.run(command, cwd=tmp_path, check=True)
    [wheel] = tmp_path.glob("*.whl")
    served = zipfile.Path(wheel, "fairwatch/web/pages/runbook.md")
    assert served.read_bytes() == (ROOT / "docs" / "runbook.md").read_bytes()
