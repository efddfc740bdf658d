"""The real program, started with what the chart renders."""

import pytest

from fairwatch.config import load_settings
from fairwatch.sim.chain import Archive
from fairwatch.sim.node import Node
from tests.deploy.containers import all_running, from_deployment, loopback
from tests.deploy.monitoring import receiver
from tests.deploy.tools import ROLES, render
from tests.support.data import EXPECTED, IDL, history, outline
from tests.support.rounds import new_chain
from tests.support.service import eventually, free_port

FILES = ["--set-file", f"idl={IDL}"]


def sample_archive():
    archive = Archive(new_chain(), slot_hashes=False)
    archive.add(history())
    return archive


def values(**secrets):
    return {
        "config": "rpc_rate = 5000\n",
        "fromSlot": history()[0]["slot"],
        "secrets": {name: {"value": value} for name, value in secrets.items()},
    }


def pod(folder, role, chosen):
    objects = render(chosen | {"listen": loopback()}, *FILES)
    name = "audit-fairwatch" + ("" if role == "embedded" else f"-{role}")
    return from_deployment(objects, name, folder / role)


async def test_the_embedded_pod_stays_reachable_without_its_node_and_then_audits(tmp_path):
    archive, port = sample_archive(), free_port()
    embedded = pod(tmp_path, "embedded", values(rpc=f"http://127.0.0.1:{port}"))
    with embedded.running():
        await eventually(lambda: embedded.http.status("/healthz"), lambda status: status == 200)
        assert await embedded.http.status("/readyz") == 503
        assert await embedded.http.status("/") == 200
        assert (await embedded.metrics.metrics())["fairwatch_ready",] == 0
        # The Ingress leads to this port.
        assert await embedded.http.status("/metrics") == 404
        async with Node(archive, port=port):
            await embedded.http.ready()
            assert outline(await embedded.http.audited(archive.slot)) == outline(EXPECTED)
    assert (embedded.folder / "data" / "fairwatch.db").exists()


async def test_the_distributed_pods_audit_and_alert_together(tmp_path, topic, postgresql_url):
    archive = sample_archive()
    async with Node(archive) as node, receiver() as (url, received):
        chosen = values(rpc=node.url, db=postgresql_url, webhook=f"{url}/hook") | {
            "mode": "distributed",
            "kafka": {"brokers": [topic.address], "topic": topic.name, "partitions": 2},
        }
        pods = {role: pod(tmp_path, role, chosen) for role in ROLES}
        with all_running(pods.values()):
            for each in pods.values():
                await each.http.ready()
                assert await each.metrics.status("/metrics") == 200
            web = pods["web"].http
            await web.audited(archive.slot)
            await eventually(web.report, lambda report: outline(report) == outline(EXPECTED))
            await eventually(lambda: [body for _path, body in received if body["findings"]])


@pytest.mark.parametrize("role", ROLES)
def test_every_optional_value_arrives_as_a_setting(role, tmp_path, monkeypatch):
    chosen = values(
        rpc="http://127.0.0.1:1/a,http://127.0.0.1:1/b",
        ws="ws://127.0.0.1:1",
        db="postgresql://127.0.0.1:1/audit",
        kafkaPassword="hush",
        signingKey="key",
        notify="json://127.0.0.1:1",
        heartbeatUrl="http://127.0.0.1:1/alive",
    ) | {
        "mode": "distributed",
        "rpcRate": 2.5,
        "prometheusRule": {"runbookUrl": "https://wiki.example/runbook"},
        "publicUrl": "https://audit.example/casino",
        "kafka": {
            "brokers": ["127.0.0.1:1", "127.0.0.1:2"],
            "group": "auditors",
            "replicationFactor": 3,
            "securityProtocol": "SASL_SSL",
            "saslMechanism": "OAUTHBEARER",
            "oauthTokenUrl": "http://127.0.0.1:1/token",
            "oauthScope": "kafka",
            "saslUsername": "fairwatch",
            "tls": {"existingSecret": "kafka", "certKey": "tls.crt", "keyKey": "tls.key"},
        },
    }
    container = pod(tmp_path, role, chosen)
    for name, value in container.environment.items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert (settings.rpc_rate, settings.public_url) == (2.5, "https://audit.example/casino")
    assert settings.kafka == ["127.0.0.1:1", "127.0.0.1:2"]
    assert len(settings.rpc) == (2 if role in ("subscriber", "monitor") else 0)
    assert len(settings.ws) == (role == "subscriber")
    alerts = settings.alerts
    assert alerts.runbook_url == "https://wiki.example/runbook"
    assert {*map(bool, (alerts.signing_key, alerts.notify, alerts.heartbeat_url))} == {
        role == "monitor"
    }
    if role in ("subscriber", "verifier"):
        broker, mounted = settings.broker, container.folder / "etc" / "kafka-tls"
        assert (broker.group, broker.replication_factor) == ("auditors", 3)
        assert (broker.sasl_mechanism, broker.oauth_scope) == ("OAUTHBEARER", "kafka")
        assert broker.oauth_token_url.get_secret_value() == "http://127.0.0.1:1/token"
        assert broker.sasl_password.get_secret_value() == "hush"
        files = [broker.ca_file, broker.cert_file, broker.key_file]
        assert files == [mounted / name for name in ("ca.crt", "tls.crt", "tls.key")]
