"""Every setting, with its type and default. `config/fairwatch.toml` explains each one."""

import re
from base64 import b64decode
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from fairwatch.casinos import broken_game, installed_games
from fairwatch.engine.rules import Rules
from fairwatch.engine.tokens import TokenSettings
from fairwatch.model.findings import Severity
from fairwatch.model.setting_types import (
    Address,
    Header,
    HostAndPort,
    HttpUrl,
    NodeAccess,
    Repeatable,
    Section,
    SlotSetting,
    SocketUrl,
)

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*://"
_ENCODED_KEY = "whsec_"

DEFAULT_EXPLORER_URL = "https://explorer.solana.com/tx/{signature}"

Role = Literal["subscriber", "verifier", "monitor", "web"]
ROLES: tuple[Role, ...] = get_args(Role)
DEFAULT_PROFILE = "mycryptocasino"
DEFAULT_LISTEN = "127.0.0.1:8780"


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


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", text):
        raise ValueError("must be up to 200 letters, digits, dots, hyphens and underscores")
    return text


_Name = Annotated[str, AfterValidator(_name)]


# As RFC 7628 allows them.
_ExtensionName = Annotated[str, Field(pattern=r"^[A-Za-z]+$")]


_ExtensionValue = Annotated[str, Field(pattern=r"^[ -~]+$")]


class BrokerSettings(Section):
    """The `[broker]` table."""

    topic: _Name | None = None
    dead_letter_topic: _Name | None = None
    group: _Name | None = None
    # Rounds hash into 120 lanes, so any further partition would stay empty.
    partitions: Annotated[int, Field(ge=1, le=120)] = 12
    replication_factor: Annotated[int, Field(ge=1, le=100)] | None = None
    session_timeout_seconds: Annotated[float, Field(ge=1, le=300)] = 10
    # Azure Event Hubs asks for more than 20.
    request_timeout_seconds: Annotated[float, Field(ge=1, le=300)] = 30

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    oauth_token_url: HttpUrl | None = None
    oauth_scope: str | None = None
    oauth_token_file: Path | None = None
    oauth_extensions: dict[_ExtensionName, _ExtensionValue] = {}
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_tokens(self) -> bool:
        return self.sasl_mechanism == "OAUTHBEARER"

    @model_validator(mode="after")
    def _one_source_of_tokens(self) -> Self:
        url, file = self.oauth_token_url, self.oauth_token_file
        if not self.uses_tokens:
            if url or file or self.oauth_scope or self.oauth_extensions:
                raise ValueError("for the oauth_ settings, set sasl_mechanism to OAUTHBEARER")
        elif bool(url) == bool(file):
            raise ValueError("with OAUTHBEARER, set either oauth_token_url or oauth_token_file")
        elif file and (self.sasl_username or self.sasl_password or self.oauth_scope):
            raise ValueError(
                "with oauth_token_file, leave out sasl_username, sasl_password and oauth_scope"
            )
        return self

    @model_validator(mode="after")
    def _agree(self) -> Self:
        """A credential that would be ignored means that the protocol is not the one intended."""
        uses_sasl = self.security_protocol.startswith("SASL")
        if uses_sasl and not (self.oauth_token_file or (self.sasl_username and self.sasl_password)):
            raise ValueError(f"with {self.security_protocol}, set sasl_username and sasl_password")
        if not uses_sasl and (self.sasl_username or self.sasl_password or self.uses_tokens):
            raise ValueError("for SASL, set security_protocol to SASL_SSL or SASL_PLAINTEXT")
        if not self.uses_tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("for certificates, set security_protocol to SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.topic and self.topic == self.dead_letter_topic:
            raise ValueError("dead_letter_topic must differ from topic")
        return self


class WebSettings(Section):
    """The `[web]` table."""

    title: Annotated[str, Field(min_length=1, max_length=60)] | None = None
    """The casino's name, as the pages show it."""
    witness_contact: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """To whom players send their own picks. It is shown as text."""
    source_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    """Where visitors get fairwatch itself."""
    refresh_seconds: Annotated[float, Field(ge=0.5, le=3600)] = 3
    max_connections: Annotated[int, Field(ge=8, le=65_536)] = 400
    requests_per_second: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 200

    @model_validator(mode="before")
    @classmethod
    def _without_retired(cls, given: object) -> object:
        """A file that still sets `cpu_share` loads."""
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if name != "cpu_share"}
        return given


_Priced = Annotated[str, Field(pattern=r"^(get[A-Za-z]+|stream_megabyte|stream_message)$")]


class Upgrade(Section):
    from_slot: Annotated[SlotSetting, Field(gt=0)]
    idl: Path


class Settings(Rules, BaseSettings):
    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        env_prefix="FAIRWATCH_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )

    version: Annotated[int, Field(ge=1, le=1)] = 1
    profile: str = DEFAULT_PROFILE
    program: Address | None = None
    idl: Path | None = None
    assume_layout: bool = False
    upgrades: list[Upgrade] = []

    rpc: Annotated[list[HttpUrl], NoDecode, Repeatable] = []
    ws: Annotated[list[SocketUrl], NoDecode, Repeatable] = []
    rpc_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    rpc_budget: Annotated[int, Field(ge=1, le=10**15)] | None = None
    rpc_prices: dict[_Priced, Annotated[float, Field(ge=0, le=10**6)]] = {}
    rpc_headers: Annotated[list[Header], NoDecode, Repeatable] = []
    rpc_proxy: HttpUrl | None = None
    from_slot: SlotSetting | None = None

    db: SecretStr = SecretStr("sqlite:///fairwatch.db")
    retention_days: Annotated[int, Field(ge=1, le=36_500)] | None = None
    role: Annotated[list[Role], NoDecode, Repeatable, Field(min_length=1)] = [*ROLES]
    kafka: Annotated[list[HostAndPort], NoDecode, Repeatable] = []
    broker: BrokerSettings = BrokerSettings()
    listen: HostAndPort | None = None
    metrics_listen: HostAndPort | None = None
    web: WebSettings = WebSettings()
    tokens: TokenSettings = TokenSettings()
    public_url: Annotated[str, Field(pattern=r"^https?://[^\s?#]+$")] | None = None
    explorer_url: Annotated[str, Field(pattern=r"^https?://\S*\{signature\}\S*$")] = (
        DEFAULT_EXPLORER_URL
    )
    webhook: Annotated[list[HttpUrl], NoDecode, Repeatable] = []
    alerts: AlertSettings = AlertSettings()
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
    log_format: Literal["auto", "console", "json"] = "auto"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `load_settings` merges the sources, because it must know which one gave a bad value.
        return (init_settings,)

    @property
    def rpc_urls(self) -> list[str]:
        return [url.get_secret_value() for url in self.rpc]

    @property
    def node_access(self) -> NodeAccess:
        headers = [each.get_secret_value() for each in self.rpc_headers]
        proxy = self.rpc_proxy.get_secret_value() if self.rpc_proxy else None
        return NodeAccess(headers, next(iter(self.rpc_urls), ""), proxy)

    def rules(self) -> Rules:
        return Rules(**{name: getattr(self, name) for name in Rules.model_fields})


for _game_name, _game in installed_games().items():
    if not isinstance(Settings.model_fields[_game_name].default, _game.rules_type):
        raise broken_game(_game_name, "cannot be loaded", ValueError("a setting has that name"))
