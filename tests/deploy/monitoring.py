"""The real Prometheus and Alertmanager on loopback, with our configuration but less patience."""

import json
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import urlencode

import yaml
from aiohttp import web

from tests.deploy.tools import CONFIG, DASHBOARD, background, find, write_yaml
from tests.support.data import ROOT
from tests.support.service import Client, free_port

PROMETHEUS_CONFIG = ROOT / "deploy" / "compose" / "prometheus.yaml"
ALERTMANAGER_CONFIG = CONFIG / "alertmanager.yaml"
# The cause comes first, so that its symptom is muted from the start.
HURRIED = {"FairwatchAbsent": "3s", "FairwatchRoleMissing": "5s"}


class Prometheus(Client):
    async def query(self, expression):
        return (await self.json("/api/v1/query?" + urlencode({"query": expression})))["data"][
            "result"
        ]


def dashboard_queries(casino):
    """Grafana's queries as it would send them, each with the legend that it is drawn under."""
    variables = {"$job": "fairwatch", "$namespace": ".*", "$casino": casino}
    text = DASHBOARD.read_text().replace("$__rate_interval", "1m")
    for name, value in variables.items():
        text = text.replace(name, value)
    panels = (each for each in json.loads(text)["panels"] if each["type"] != "row")
    return {each["expr"]: each["legendFormat"] for panel in panels for each in panel["targets"]}


@contextmanager
def prometheus(folder, targets, alertmanagers=()):
    """`targets` gives each address's casino and role."""
    config = yaml.safe_load(PROMETHEUS_CONFIG.read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
    for name in config["rule_files"]:
        rules = yaml.safe_load((CONFIG / name).read_text())
        for rule in (each for group in rules["groups"] for each in group["rules"] or ()):
            if rule.get("alert") in HURRIED:
                rule["for"] = HURRIED[rule["alert"]]
        write_yaml(folder / name, rules)
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [*alertmanagers]}]
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [
        {"targets": [address], "labels": {"casino": casino, "__meta_dns_name": role}}
        for address, (casino, role) in targets.items()
    ]
    address = f"127.0.0.1:{free_port()}"
    command = [
        find("prometheus"),
        f"--config.file={write_yaml(folder / 'prometheus.yaml', config)}",
        f"--storage.tsdb.path={folder / 'series'}",
        f"--web.listen-address={address}",
        # Alertmanager is found up to five seconds after the start, and misses what came sooner.
        "--rules.alert.resend-delay=1s",
    ]
    with background(command, folder / "prometheus.log"):
        yield Prometheus(f"http://{address}")


@contextmanager
def alertmanager(folder, receiver_url):
    text = ALERTMANAGER_CONFIG.read_text().replace("http://127.0.0.1:9000", receiver_url)
    config = yaml.safe_load(text)
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    address = f"127.0.0.1:{free_port()}"
    command = [
        find("prometheus-alertmanager", "alertmanager"),
        f"--config.file={write_yaml(folder / 'alertmanager.yaml', config)}",
        f"--storage.path={folder / 'silences'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with background(command, folder / "alertmanager.log"):
        yield address


@asynccontextmanager
async def receiver():
    """Yield a URL, and the list of each path and JSON body that is posted under it."""
    received = []

    async def take(request):
        received.append((request.path, await request.json()))
        return web.Response()

    app = web.Application()
    app.router.add_post("/{name}", take)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", received
    finally:
        await runner.cleanup()
