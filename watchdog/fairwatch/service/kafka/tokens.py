"""Bearer tokens for SASL OAUTHBEARER: from a file, or from a token endpoint (RFC 6749, 4.4).

No error repeats a token, a secret, the endpoint's URL or free text from its reply.
"""

import asyncio
import re
import time
from base64 import b64encode
from pathlib import Path
from typing import Annotated
from urllib.parse import quote_plus

import aiohttp
import msgspec
from aiokafka.abc import AbstractTokenProvider
from msgspec import Meta, Struct

from fairwatch.config.settings import BrokerSettings

_TOKEN = r"\A[!-~]{1,32768}\Z"
_MAX_BYTES = 2**16
_TIMEOUT_SECONDS = 5
# The client reconnects ten times a second, and must not pass that pace on to the endpoint.
_RETRY_SECONDS = 2
_RENEW_AT_SHARE_OF_LIFE = 0.8


class NoTokenError(OSError):
    """The client takes an OSError for a failed connection, and tries again."""


class TokenRefusedError(NoTokenError):
    """Trying again cannot help until somebody changes a setting."""


class _Grant(Struct):
    access_token: Annotated[str, Meta(pattern=_TOKEN)]
    expires_in: float = 60


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Asked at each new connection."""

    def __init__(self, settings: BrokerSettings) -> None:
        self._settings = settings
        self._turn = asyncio.Lock()
        self._token = ""
        self._failure = NoTokenError("The token endpoint gave a token that has expired.")
        self._ask_at = self._expires_at = 0.0

    def extensions(self) -> dict[str, str]:
        return self._settings.oauth_extensions

    async def token(self) -> str:
        if path := self._settings.oauth_token_file:
            return await asyncio.to_thread(_read, path)
        async with self._turn:
            if time.monotonic() >= self._ask_at:
                await self._renew()
        if time.monotonic() >= self._expires_at:
            raise self._failure.with_traceback(None)
        return self._token

    def forget(self) -> None:
        self._ask_at = self._expires_at = 0.0

    async def _renew(self) -> None:
        """If that fails, the token in hand serves until it expires."""
        asked_at = time.monotonic()
        try:
            grant = await _request(self._settings)
        except NoTokenError as error:
            self._failure, self._ask_at = error, time.monotonic() + _RETRY_SECONDS
        else:
            self._token, self._expires_at = grant.access_token, asked_at + grant.expires_in
            self._ask_at = asked_at + _RENEW_AT_SHARE_OF_LIFE * grant.expires_in


def _read(path: Path) -> str:
    try:
        with path.open(encoding="latin-1") as file:
            token = file.read(_MAX_BYTES).strip()
    except OSError as error:
        raise TokenRefusedError(
            f"Cannot read broker.oauth_token_file {path}: {error.strerror}."
        ) from None
    if not re.match(_TOKEN, token):
        raise TokenRefusedError(f"broker.oauth_token_file {path} must hold one token and no more.")
    return token


async def _request(settings: BrokerSettings) -> _Grant:
    status, body = await _post(settings)
    if status in (408, 429) or status >= 500:
        raise NoTokenError(f"broker.oauth_token_url answers HTTP {status}")
    if status != 200:
        code = re.search(rb"\b(invalid_(client|scope|request|grant)|unauthorized_client)\b", body)
        raise TokenRefusedError(
            f"The token endpoint answers HTTP {status}{f', {code[0].decode()}' if code else ''}. "
            "Check broker.oauth_token_url, broker.oauth_scope, and the client's id and secret in "
            "broker.sasl_username and broker.sasl_password."
        )
    try:
        # Some endpoints write `expires_in` as a string.
        return msgspec.json.decode(body, type=_Grant, strict=False)
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise TokenRefusedError(
            "broker.oauth_token_url does not answer with JSON that holds an access_token. "
            "Give the provider's token endpoint."
        ) from None


async def _post(settings: BrokerSettings) -> tuple[int, bytes]:
    url, client, secret = settings.oauth_token_url, settings.sasl_username, settings.sasl_password
    assert url and client and secret
    login = f"{quote_plus(client)}:{quote_plus(secret.get_secret_value())}"
    scope = {"scope": settings.oauth_scope} if settings.oauth_scope else {}
    try:
        async with aiohttp.request(
            "POST",
            url.get_secret_value(),
            data={"grant_type": "client_credentials", **scope},
            headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"},
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
            allow_redirects=False,
        ) as response:
            body = b""
            while part := await response.content.read(_MAX_BYTES - len(body)):
                body += part
            return response.status, body
    except aiohttp.ClientConnectorCertificateError:
        raise TokenRefusedError(
            "The certificate of broker.oauth_token_url is not trusted. Add its authority to the "
            "system's, or name it in the variable SSL_CERT_FILE."
        ) from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoTokenError(
            f"broker.oauth_token_url does not answer ({type(error).__name__})"
        ) from None
