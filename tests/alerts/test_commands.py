"""The installed command, as an operator meets it."""

import asyncio
import json

import pytest

from fairwatch.config import load_settings
from fairwatch.errors import FairwatchError
from fairwatch.model.findings import SEVERITY_OF
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.alerts.support import Mailbox, Receiver, refuse
from tests.support.data import EXPECTED, IDL, history
from tests.support.rounds import new_chain
from tests.support.service import Process, eventually, fairwatch, free_port

# Too short for the logs' own redaction, which must not be what passes these tests.
SECRET = "k3yXz"


async def test_kill_9_between_finding_and_delivery_loses_and_leaks_nothing(
    tmp_path, sqlite_url, receiver
):
    archive, mailbox = Archive(new_chain(), slot_hashes=False), Mailbox()
    expected = {
        (each["check"], each["round"])
        for each in EXPECTED["findings"]
        if SEVERITY_OF[each["check"]] != "info"
    }
    receiver.reply = refuse(500, text=f"no handler for /hook/{SECRET}")
    env = {
        "FAIRWATCH_LOG_LEVEL": "debug",
        "FAIRWATCH_ALERTS__NOTIFY": f"{mailbox.url},json://127.0.0.1:{free_port()}/{SECRET}",
        "FAIRWATCH_ALERTS__SIGNING_KEY": SECRET,
        "FAIRWATCH_ALERTS__HEARTBEAT_URL": f"http://127.0.0.1:{free_port()}/{SECRET}",
    }
    async with Node(archive) as node:
        flags = ("--idl", IDL, "--rpc", node.url, "--rpc-rate", 5000, "--db", sqlite_url)
        hook = ("--webhook", f"{receiver.url}/{SECRET}")
        with Process(tmp_path / "log", *flags, *hook, env=env) as service:
            await service.ready()
            archive.add(history())
            await service.audited(archive.slot)
            await eventually(lambda: service.log.count("alert not delivered") >= 3)
            metrics = await (await service.request("/metrics")).text()
            service.kill()
            refused, receiver.reply = receiver.requests[0], None
            with mailbox.open():
                service.start()
                await eventually(
                    lambda: {
                        (f["check"], f["round"]) for m in receiver.messages for f in m["findings"]
                    },
                    lambda told: told == expected,
                )
                await eventually(lambda: mailbox.mails)
                assert await service.terminate() == 0
    assert receiver.messages[0] == refused.json
    assert 'fairwatch_alerts_undelivered{destination="email-' in metrics
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("fairwatch.db*"))
    assert SECRET not in service.log + metrics
    assert SECRET.encode() not in stored


async def test_alerts_test_reports_each_destination(tmp_path, receiver):
    config = tmp_path / "fairwatch.toml"
    async with Receiver() as broken, Receiver() as heartbeat:
        broken.reply = refuse(404)
        with Mailbox().open() as mailbox:
            config.write_text(
                f'webhook = ["{receiver.url}", "{broken.url}/{SECRET}"]\n'
                f'[alerts]\nheartbeat_url = "{heartbeat.url}"\n'
                f'notify = ["{mailbox.url}", "{Mailbox().url}"]\n'
            )
            command = ("alerts", "test", "--config", config, "--json")
            result = await asyncio.to_thread(fairwatch, *command)
    entries = json.loads(result.stdout)["destinations"]
    assert [(each["setting"], each["reason"]) for each in entries] == [
        ("webhook #1", None),
        ("webhook #2", "HTTP 404"),
        ("alerts.notify #1", None),
        ("alerts.notify #2", "ConnectionRefusedError"),
    ]
    assert (result.returncode, len(mailbox.mails), heartbeat.requests) == (1, 1, [])
    assert [(each["kind"], each["findings"]) for each in receiver.messages] == [("test", [])]
    assert SECRET not in result.stdout + result.stderr
    # The name follows the URL, not its place in the list.
    again = await asyncio.to_thread(fairwatch, "alerts", "test", "--webhook", receiver.url)
    assert again.returncode == 0
    assert again.stdout.split() == [entries[0]["destination"], "webhook", "#1", "delivered"]


@pytest.mark.parametrize(
    ("notify", "complaint"), [("", "no destination"), (f"slak://{SECRET}", "alerts.notify #1")]
)
def test_alerts_test_explains_bad_settings(notify, complaint):
    result = fairwatch("alerts", "test", env={"FAIRWATCH_ALERTS__NOTIFY": notify})
    assert (result.returncode, complaint in result.stderr) == (2, True)
    assert SECRET not in result.stderr


def test_lists_come_from_variables(monkeypatch):
    urls = ["mailto://h?to=a@example.org,b@example.org", "tgram://1:x/2"]
    monkeypatch.setenv("FAIRWATCH_ALERTS__NOTIFY", ", ".join(urls))
    monkeypatch.setenv("FAIRWATCH_ALERTS__SEVERITIES", "critical,info")
    monkeypatch.setenv("FAIRWATCH_ALERTS__ROUTES", '[{"notify": "a://b", "severities": "info"}]')
    alerts = load_settings().alerts
    assert [each.get_secret_value() for each in alerts.notify] == urls
    assert (alerts.severities, alerts.routes[0].severities) == (["critical", "info"], ["info"])


@pytest.mark.parametrize(
    "alerts",
    [
        {"notify": SECRET},
        {"signing_key": f"whsec_{SECRET}!"},
        {"signing_key": " "},
        {"heartbeat_url": SECRET},
        {"severities": "fatal"},
        {"routes": [{"severities": ["info"]}]},
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(alerts):
    with pytest.raises(FairwatchError) as refusal:
        load_settings(alerts=alerts)
    assert next(iter(alerts)) in str(refusal.value).replace("-", "_")
    assert SECRET not in str(refusal.value)
