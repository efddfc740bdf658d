"""Where bearer tokens come from. `test_security.py` shows them to a broker."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web

from fairwatch.config.settings import BrokerSettings
from fairwatch.service.kafka import tokens
from fairwatch.service.kafka.tokens import NoTokenError, TokenRefusedError, Tokens
from tests.kafka.issuer import SECRET, issuer

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


def tokens_from(endpoint):
    client = {"sasl_username": "auditor", "sasl_password": SECRET, "oauth_scope": "kafka"}
    return Tokens(BrokerSettings(**OAUTH, **client, oauth_token_url=endpoint.url))


async def test_a_token_is_shared_renewed_early_and_outlasts_a_short_outage(monkeypatch):
    now = 0
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: now))
    async with issuer(seconds=100) as endpoint:
        source = tokens_from(endpoint)
        assert await asyncio.gather(source.token(), source.token()) == endpoint.issued * 2
        now = 90
        assert await source.token() == endpoint.issued[1]
        now, endpoint.reply = 180, lambda: web.Response(status=503)
        assert await source.token() == endpoint.issued[1]
        now = 191
        with pytest.raises(NoTokenError, match="HTTP 503") as failure:
            await source.token()
        assert not isinstance(failure.value, TokenRefusedError)
        now, endpoint.reply = 200, None
        assert await source.token() == endpoint.issued[2]


@pytest.mark.parametrize(
    "reply",
    [
        {"text": "<html>hunter2</html>"},
        {"text": '{"access_token": "hunter2\\u0001auth=other"}'},
        {"text": '{"access_token": "hunter2", "more": "' + "x" * 10**5 + '"}'},
        {"status": 307, "headers": {"Location": "/hunter2"}},
    ],
    ids=["a page", "a separator", "too long", "a redirect"],
)
async def test_a_reply_that_is_no_token_is_refused_and_not_repeated(reply):
    async with issuer() as endpoint:
        endpoint.reply = lambda: web.Response(**reply)
        with pytest.raises(TokenRefusedError, match="oauth_token_url") as refusal:
            await tokens_from(endpoint).token()
    assert "hunter2" not in str(refusal.value)


async def test_a_file_is_read_each_time(tmp_path):
    file = tmp_path / "token"
    source = Tokens(BrokerSettings(**OAUTH, oauth_token_file=file))
    with pytest.raises(TokenRefusedError, match=r"Cannot read broker\.oauth_token_file"):
        await source.token()
    for token in ("first", "second"):
        file.write_text(f"{token}\r\n")
        assert await source.token() == token
    file.write_text("Bearer third")
    with pytest.raises(TokenRefusedError, match="one token and no more"):
        await source.token()
