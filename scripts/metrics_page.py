"""Write docs/metrics.md from what each role exports. Needs `make services`.

The roles audit a short history with one fault, since a metric shows its labels only with a sample.
"""

import asyncio
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from fairwatch.sim.casino import SimulatedCasino
from fairwatch.sim.chain import FIRST_SLOT, Archive
from fairwatch.sim.conduct import Conduct
from fairwatch.sim.node import Node
from tests.deploy.monitoring import receiver
from tests.support.buses import Topic
from tests.support.data import IDL, ROOT
from tests.support.databases import empty_schema
from tests.support.rounds import new_chain
from tests.support.running import address_of
from tests.support.service import Process, eventually

PAGE = ROOT / "docs" / "metrics.md"
ROLES = ("subscriber", "verifier", "monitor", "web")
INTRODUCTION = """# Metrics

`make metrics` writes this page from what each role exports at `/metrics`, so do not edit it.
[Running the service](running.md#prometheus) says how to read them.
"""
TABLE = "| Name | Type | Labels | Meaning |\n|---|---|---|---|\n"


async def scrape(folder, topic, database_url):
    """The text of /metrics, by role."""
    archive = Archive(new_chain())
    casino = SimulatedCasino(archive.chain)
    casino.conduct = Conduct(moves_money=True)
    casino.plant("board_mismatch")
    for block in casino.play(150):
        archive.add(block)
    async with Node(archive) as node, receiver() as (url, _received):
        flags = ("--idl", IDL, "--db", database_url, "--from-slot", FIRST_SLOT)
        flags += ("--rpc", node.url, "--rpc-rate", 5000, "--webhook", f"{url}/hook")
        with ExitStack() as running:
            roles = {
                role: running.enter_context(
                    Process(folder / f"{role}.log", "--role", role, *flags, env=topic.variables())
                )
                for role in ROLES
            }
            for process in roles.values():
                await process.ready()
            await roles["web"].audited(archive.slot)
            await eventually(roles["web"].metrics, links_to_a_finding)
            return {
                role: await (await process.request("/metrics")).text()
                for role, process in roles.items()
            }


def links_to_a_finding(samples):
    """That is the last sample to appear, since it waits for the second reading."""
    return any(name == "fairwatch_newest_finding_info" for name, *_ in samples)


def page(scraped):
    families, labels, roles = {}, defaultdict(set), defaultdict(list)
    for role, text in scraped.items():
        for family in text_string_to_metric_families(text):
            if family.name.startswith("fairwatch_") and not family.name.endswith("_created"):
                name = family.name + "_total" * (family.type == "counter")
                families[name] = family
                labels[name] |= {label for each in family.samples for label in each.labels} - {"le"}
                roles[name].append(role)
    sections = defaultdict(str)
    for name, family in sorted(families.items()):
        title = "every role" if len(roles[name]) == len(ROLES) else " and ".join(roles[name])
        listed = ", ".join(f"`{each}`" for each in sorted(labels[name]))
        sections[title] += f"| `{name}` | {family.type} | {listed} | {family.documentation} |\n"
    return INTRODUCTION + "".join(
        f"\n## {title.capitalize()}\n\n{TABLE}{rows}" for title, rows in sorted(sections.items())
    )


async def main():
    topic = Topic(address_of("kafka", "FAIRWATCH_TEST_KAFKA"))
    server = address_of("postgresql", "FAIRWATCH_TEST_POSTGRES")
    with TemporaryDirectory() as folder, empty_schema(server) as database_url:
        try:
            PAGE.write_text(page(await scrape(Path(folder), topic, database_url)))
        finally:
            await topic.delete()


if __name__ == "__main__":
    asyncio.run(main())
