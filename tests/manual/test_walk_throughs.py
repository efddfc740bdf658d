"""Follow the tutorial as a reader would, and hold it to the output that the page shows.

A `console` block has commands after `$`, each followed by its output, in which `…` stands for
anything. A block with no command shows what the webhook's receiver has printed by then. A
`toml` block is added to the end of the drafted description.
"""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack

import pytest
from typer.main import get_command

from fairwatch.cli.app import app
from fairwatch.cli.demo import NODE_LISTEN
from fairwatch.sim.practice import play_march
from tests.support.data import ROOT
from tests.support.service import PATIENCE_SECONDS, eventually, fairwatch, free_port

RECEIVER = "python examples/webhook.py"
LEFT_RUNNING = ("fairwatch demo", "fairwatch run", RECEIVER)
PROGRAMS = {"fairwatch": [sys.executable, "-m", "fairwatch"], "python": [sys.executable]}


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)
    return [each.replace("\\\n", "") for each in found]


def steps(page):
    """Yield each command, or else its block's language, with the text shown for it."""
    for language, block in re.findall("```(console|toml)\n(.*?)```", page, re.DOTALL):
        before, *parts = re.split(r"(?m)^\$ (.*)\n", block.replace("\\\n", ""))
        if before:
            yield language, before
        yield from zip(parts[::2], parts[1::2], strict=True)


def shows(shown, output):
    lines = (
        r"(?:.*\n)*?" if line == "…" else ".*".join(map(re.escape, line.split("…"))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), output.replace("\N{NO-BREAK SPACE}", " ")) is not None


class Reader:
    def __init__(self, folder, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.status = self.received = None
        self.options = {"cwd": folder, "stderr": subprocess.STDOUT}
        self.options["env"] = os.environ | {"PYTHONUNBUFFERED": "1", "no_proxy": "127.0.0.1"}

    async def follow(self, command, shown):
        if command == "toml":
            with (self.folder / "practice" / "game.toml").open("a") as description:
                description.write(shown)
        elif command == "console":
            await eventually(self.received.read_text, lambda output: shows(shown, output))
        elif command == "echo $?":
            assert f"{self.status}\n" == shown
        elif command.startswith(LEFT_RUNNING):
            log = self.leave_running(command)
            await eventually(log.read_text, lambda output: shows(shown, output))
        else:
            done = self.start(command, stdout=subprocess.PIPE, text=True)
            output, self.status = done.communicate(timeout=PATIENCE_SECONDS)[0], done.wait()
            assert shows(shown, output), f"$ {command}\n{output}"

    def leave_running(self, command):
        log = self.folder / f"{len([*self.folder.glob('*.log')])}.log"
        with log.open("w") as file:
            self.start(command, stdout=file)
        if command.startswith(RECEIVER):
            self.received = log
        return log

    def start(self, command, **options):
        program, *arguments = shlex.split(command)
        words = [*PROGRAMS.get(program, [program]), *arguments]
        child = self.cleanup.enter_context(subprocess.Popen(words, **self.options, **options))
        self.cleanup.callback(child.kill)
        return child


async def follow_tutorial(part, tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text().split("## Audit an oracle game")[part]
    page = page.replace("$ fairwatch demo", f"$ fairwatch demo --listen {NODE_LISTEN}")
    for port in ("8779", "8780", "8781"):
        page = re.sub(rf"\b{port}\b", str(free_port()), page)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    assert len([*steps(page)]) > 3
    with ExitStack() as cleanup:
        reader = Reader(tmp_path, cleanup)
        for command, shown in steps(page):
            await reader.follow(command, shown)


async def test_the_tutorial_prints_what_its_page_shows(tmp_path):
    await follow_tutorial(0, tmp_path)


async def test_the_tutorial_leads_from_a_recording_to_the_examples_description(tmp_path):
    await follow_tutorial(1, tmp_path)
    paths = tmp_path / "practice" / "game.toml", ROOT / "examples" / "oracle_flip" / "game.toml"
    written, example = (tomllib.loads(each.read_text()) for each in paths)
    assert written == example


@pytest.mark.parametrize(
    ("shown", "holds"),
    [
        ("a 1\nb\nc\n", True),
        ("…\nb\n…\n", True),
        ("a …\n…\nb\nc\n", True),
        ("a 1\nc\n", False),
        ("…\nb\n", False),
        ("…\nc\n…\nb\n…\n", False),
        ("a 2\n…\n", False),
        ("a…c\n", False),
        ("", False),
    ],
)
def test_output_may_differ_from_a_page_only_at_an_ellipsis(shown, holds):
    assert shows(shown, "a 1\nb\nc\n") == holds


def test_the_commands_that_need_a_real_casino_have_the_flags_that_the_pages_give():
    unknown, seen = [], 0
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for line in re.findall(r"(?m)^fairwatch (.*)", "".join(blocks(path.read_text(), "sh"))):
            command, words = get_command(app), shlex.split(line, comments=True)
            while hasattr(command, "commands"):
                _, command, words = command.resolve_command(None, words)
            flags = {flag for each in command.params for flag in each.opts} | {"--help"}
            unknown += [(path.name, w) for w in words if w.startswith("--") and w not in flags]
            seen += 1
    assert (unknown, seen > 10) == ([], True)


def test_the_practice_node_restarts_where_the_clock_has_got_to():
    before, after = (play_march(0, 1_800_000_000 + late)[1] for late in (0, 3600))
    assert after.slot - before.slot == pytest.approx(3600 / 0.4, abs=3)
    assert after.by_signature.keys() == before.by_signature.keys()


def test_the_practice_node_refuses_to_change_its_history():
    result = fairwatch("demo", "--node-only", "--cheat", "voids")
    assert (result.returncode, "Leave out --cheat" in result.stderr) == (2, True)
