"""Where alerts go."""

import re
from base64 import b64decode
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import NoDecode

from fairwatch.audit.findings import Severity
from fairwatch.setting_types import HttpUrl, Repeatable, Section

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"
_ENCODED_KEY = "whsec_"


def key_bytes(key: SecretStr) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and base64. Any other key is its own bytes."""
    text = key.get_secret_value()
    if text.startswith(_ENCODED_KEY):
        return b64decode(text.removeprefix(_ENCODED_KEY), validate=True)
    return text.encode()


def _signing_key(key: SecretStr) -> SecretStr:
    # A key that came from a file usually ends in a newline, which the receiver's copy lacks.
    key = SecretStr(key.get_secret_value().strip())
    try:
        empty = not key_bytes(key)
    except ValueError:
        raise ValueError(f"begins {_ENCODED_KEY}, so the rest must be base64") from None
    if empty:
        raise ValueError("must not be empty; make one with `openssl rand -hex 32`")
    return key


def _split_before_schemes(value: Any) -> Any:
    """An Apprise URL can hold commas itself, as between the recipients of an email."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        return [url for url in re.split(rf"\s*,\s*(?={_SCHEME})", value.strip(", \n")) if url]
    return value


def _apprise_url(url: SecretStr) -> SecretStr:
    text = url.get_secret_value().strip()
    if not re.match(_SCHEME, text):
        raise ValueError("must be Apprise URLs, such as slack://... or mailtos://...")
    return SecretStr(text)


AppriseUrls = Annotated[
    list[Annotated[SecretStr, AfterValidator(_apprise_url)]],
    NoDecode,
    Repeatable,
    BeforeValidator(_split_before_schemes),
]
Severities = Annotated[list[Severity], NoDecode, Repeatable]
Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Route(Section):
    """Destinations that want something other than the default."""

    webhook: Annotated[list[HttpUrl], NoDecode, Repeatable] = []
    notify: AppriseUrls = []
    severities: Severities
    stalls: bool = True

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if not (self.webhook or self.notify):
            raise ValueError("each route needs a webhook or a notify URL")
        return self


class AlertSettings(Section):
    """The `[alerts]` table."""

    notify: AppriseUrls = []
    severities: Severities = ["critical", "warning"]
    routes: list[Route] = []
    signing_key: Annotated[SecretStr, AfterValidator(_signing_key)] | None = None
    runbook_url: Annotated[str, Field(pattern=r"^https?://[^\s#]+$")] | None = None
    heartbeat_url: HttpUrl | None = None
    heartbeat_seconds: Seconds = 60
    stall_seconds: Seconds = 120
    max_lag_slots: Annotated[int, Field(ge=1)] = 300
