"""TLS, SASL and access rules, against a broker of our own that enforces them."""

import os
import signal

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from fairwatch.errors import FairwatchError
from fairwatch.service.kafka import cluster
from fairwatch.sim.chain import FIRST_SLOT
from scripts.servers import Kafka, free_port
from tests.kafka.issuer import SECRET, issuer, token_for
from tests.support.buses import Topic, verify_until_refused
from tests.support.fleet import empty_node, readiness
from tests.support.rounds import digest, fair_round, landed, mines_round
from tests.support.service import eventually, watching

pytestmark = pytest.mark.xdist_group("secured broker")

PASSWORD = "correct-horse"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
# With this the broker takes unsigned JSON web tokens, and checks their times and scope.
OAUTH = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
    'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
)


@pytest.fixture(scope="module")
def secured(private, tmp_path_factory):
    """Yield a function that gives the settings for a protocol, on a new topic."""
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    server, client = (
        authority.issue_cert("127.0.0.1", common_name=name) for name in ("broker", "auditor")
    )
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    (folder / "broker.pem").write_bytes(_pkcs8(server) + server.cert_chain_pems[0].bytes())
    ports = {name: free_port() for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    users = f'user_auditor="{PASSWORD}" user_stranger="{PASSWORD}";'
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/",
        "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": OAUTH,
        # The broker hangs up on a connection whose token has expired.
        "listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{PLAIN} {users}",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": SCRAM,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": SCRAM,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:auditor",
    }
    flags = [f"--add-scram=SCRAM-SHA-{n}=[name=auditor,password={PASSWORD}]" for n in (256, 512)]

    def settings(protocol, **changes):
        broker = {"security_protocol": protocol}
        if "SSL" in protocol:
            broker["ca_file"] = folder / "ca.pem"
        if "SASL" in protocol:
            broker |= {"sasl_username": "auditor", "sasl_password": PASSWORD}
        else:
            broker |= {"cert_file": folder / "client.pem", "key_file": folder / "client.key"}
        return Topic(f"127.0.0.1:{ports[protocol]}", partitions=1).settings(**broker | changes)

    with private(Kafka, listeners=ports, properties=properties, format_flags=flags) as kafka:
        settings.pid = kafka.pid
        yield settings


def _pkcs8(certificate):
    """Java reads no other form of key."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.mark.parametrize(
    ("protocol", "mechanism"),
    [
        ("SSL", "PLAIN"),
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_SSL", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
    ],
)
async def test_a_round_crosses_a_secured_broker(secured, sqlite_url, protocol, mechanism):
    async with empty_node() as node:
        node.archive.add(landed(*mines_round(), chain=node.archive.chain))
        settings = secured(protocol, sasl_mechanism=mechanism)
        async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **settings) as service:
            report = await service.audited(node.archive.slot)
    assert report["rounds"] == {"mines": {"verified": 1}}


@pytest.mark.parametrize(
    ("protocol", "changes", "explanation"),
    [
        ("SSL", {"ca_file": None}, "certificate is not trusted.*broker.ca_file"),
        ("SASL_PLAINTEXT", {"sasl_password": "hunter2"}, "user name or the password"),
        ("SASL_SSL", {"sasl_mechanism": "PLAIN"}, "does not offer SASL with PLAIN"),
        ("SASL_PLAINTEXT", {"sasl_username": "stranger"}, "refuses to create.*kafka-topics.sh"),
    ],
)
async def test_a_refusal_is_explained(secured, postgresql_url, protocol, changes, explanation):
    with pytest.raises(FairwatchError, match=explanation) as refusal:
        await verify_until_refused(postgresql_url, **secured(protocol, **changes))
    assert "hunter2" not in str(refusal.value) and PASSWORD not in str(refusal.value)


def with_tokens(secured, **source):
    login = {"sasl_password": SECRET}
    if "oauth_token_file" in source:
        login = {"sasl_username": None, "sasl_password": None}
    return secured("SASL_PLAINTEXT", sasl_mechanism="OAUTHBEARER", **login | source)


async def crosses(service, node, nonce):
    node.archive.add(landed(*fair_round(digest("secured", nonce)), chain=node.archive.chain))
    assert (await service.audited(node.archive.slot))["rounds"] == {
        "mines": {"verified": nonce + 1}
    }


async def test_rounds_cross_while_tokens_expire_and_no_secret_is_logged(
    secured, sqlite_url, capfd, caplog
):
    caplog.set_level("INFO")
    async with empty_node() as node, issuer(seconds=5) as endpoint:
        settings = with_tokens(secured, oauth_token_url=endpoint.url, oauth_scope="kafka")
        settings |= {"db": sqlite_url, "from_slot": FIRST_SLOT, "log_level": "debug"}
        async with watching(node, **settings) as service:
            await crosses(service, node, 0)
            await eventually(lambda: len(endpoint.issued) > 1)
            await crosses(service, node, 1)
    logged = "".join(capfd.readouterr()) + caplog.text
    assert "Authenticated via OAUTHBEARER" in logged
    assert not any(secret in logged for secret in (SECRET, *endpoint.issued))


async def test_a_token_file_serves_and_a_slow_broker_is_reported_and_waited_for(
    secured, sqlite_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(cluster, "TIMEOUT_SECONDS", 1)
    (tmp_path / "token").write_text(token_for("kafka", 600) + "\n")
    settings = with_tokens(
        secured, oauth_token_file=tmp_path / "token", request_timeout_seconds=300
    )
    async with empty_node() as node:
        try:
            async with watching(node, db=sqlite_url, from_slot=FIRST_SLOT, **settings) as service:
                await crosses(service, node, 0)
                os.kill(secured.pid, signal.SIGSTOP)
                await eventually(lambda: readiness(service), lambda text: "broker" in text)
                os.kill(secured.pid, signal.SIGCONT)
                await crosses(service, node, 1)
                await service.ready()
        finally:
            os.kill(secured.pid, signal.SIGCONT)


@pytest.mark.parametrize(
    ("changes", "explanation"),
    [
        ({"sasl_password": "hunter2"}, "HTTP 401, invalid_client.*sasl_password"),
        ({"oauth_scope": "mail"}, "Kafka refuses the OAuth token"),
    ],
)
async def test_a_refusal_of_the_client_or_its_token_is_explained(
    secured, postgresql_url, changes, explanation
):
    async with issuer() as endpoint:
        settings = with_tokens(secured, oauth_token_url=endpoint.url, **changes)
        with pytest.raises(FairwatchError, match=explanation) as refusal:
            await verify_until_refused(postgresql_url, **settings)
    assert not any(each in str(refusal.value) for each in ("hunter2", SECRET, *endpoint.issued))
