import pytest

from fairwatch.config import load_settings
from fairwatch.config.settings import BrokerSettings
from fairwatch.errors import FairwatchError
from fairwatch.roles import refuse_impossible_roles
from fairwatch.service.kafka.cluster import Cluster

KAFKA, POSTGRES = ["127.0.0.1:9092"], "postgresql://127.0.0.1/fairwatch"
OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ({"role": ["verifier"], "db": POSTGRES}, "Add --kafka"),
        ({"role": ["verifier"], "kafka": KAFKA}, "SQLite cannot be shared.*--db postgresql"),
        ({"role": ["subscriber"], "kafka": KAFKA, "db": POSTGRES}, "--rpc"),
        ({"broker": {"security_protocol": "SASL_SSL"}}, "set sasl_username and sasl_password"),
        ({"broker": {"sasl_password": "hunter2"}}, "set security_protocol to SASL"),
        ({"broker": OAUTH}, "either oauth_token_url or oauth_token_file"),
        ({"broker": OAUTH | {"oauth_token_url": "https://id.example/hunter2"}}, "sasl_username"),
        ({"broker": OAUTH | {"oauth_token_file": "t", "sasl_password": "hunter2"}}, "leave out"),
        ({"broker": {"oauth_token_file": "token"}}, "set sasl_mechanism to OAUTHBEARER"),
        ({"broker": {"ca_file": "ca.pem"}}, "set security_protocol to SSL"),
        ({"broker": {"topic": "my topic"}}, "letters, digits"),
        ({"broker": {"partitions": 121}}, "120"),
    ],
)
def test_what_cannot_work_is_refused_with_a_remedy(flags, remedy):
    with pytest.raises(FairwatchError, match=remedy) as refusal:
        refuse_impossible_roles(load_settings(**flags))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
@pytest.mark.parametrize("name", ["absent.pem", "empty.pem"])
def test_an_unusable_certificate_is_named(tmp_path, key, name):
    (tmp_path / "empty.pem").touch()
    settings = BrokerSettings(security_protocol="SSL", **{key: tmp_path / name})
    with pytest.raises(FairwatchError, match=f"broker.{key} .*{name}"):
        Cluster(KAFKA, settings, "program")


def test_two_programs_share_no_name_by_default():
    clusters = [Cluster(KAFKA, BrokerSettings(), program) for program in ("one", "other")]
    names = {name for each in clusters for name in (each.topic, each.dead_letter_topic, each.group)}
    assert len(names) == 6


@pytest.mark.parametrize(
    ("chosen", "ms"), [({}, 30_000), ({"request_timeout_seconds": 45}, 45_000)]
)
async def test_the_request_time_out_reaches_both_clients(topic, chosen, ms):
    """Azure Event Hubs asks for more than 20 seconds."""
    cluster = Cluster([topic.address], BrokerSettings(topic=topic.name, **chosen), "program")
    async with cluster.producer() as producer, cluster.consumer() as consumer:
        assert (producer._request_timeout_ms, consumer._request_timeout_ms) == (ms, ms)
