"""Every setting, with its type and default. `config/fairwatch.toml` explains each one."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from fairwatch.audit.catalog import Rules
from fairwatch.audit.game import Section, SlotSetting
from fairwatch.chain.keys import is_address

Role = Literal["subscriber", "verifier", "monitor", "web"]
ROLES: tuple[Role, ...] = get_args(Role)
DEFAULT_PROFILE = "mycryptocasino"
DEFAULT_LISTEN = "127.0.0.1:8780"


def _as_list(value: Any) -> Any:
    """One string stands for a list: a variable can hold JSON, or values between commas."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        try:
            return json.loads(value)
        except ValueError:
            raise ValueError("is not a JSON list; write the values between commas") from None
    return [part.strip() for part in value.split(",") if part.strip()]


def _url_with(*schemes: str) -> Callable[[SecretStr], SecretStr]:
    def check(secret: SecretStr) -> SecretStr:
        url = secret.get_secret_value().strip()
        try:
            parts = urlsplit(url)
            valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ValueError(f"must be a URL that begins {' or '.join(f'{s}://' for s in schemes)}")
        return SecretStr(url)

    return check


def _address(text: str) -> str:
    if not is_address(text.strip()):
        raise ValueError("must be a Solana address: 32 bytes in base58")
    return text.strip()


def _host_and_port(text: str) -> str:
    _host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise ValueError(f"must be HOST:PORT, such as {DEFAULT_LISTEN}")
    return text


HttpUrl = Annotated[SecretStr, AfterValidator(_url_with("http", "https"))]
SocketUrl = Annotated[SecretStr, AfterValidator(_url_with("ws", "wss"))]
HostAndPort = Annotated[str, AfterValidator(_host_and_port)]
Repeatable = BeforeValidator(_as_list)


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
    program: Annotated[str, AfterValidator(_address)] | None = None
    idl: Path | None = None
    assume_layout: bool = False
    upgrades: list[Upgrade] = []

    rpc: Annotated[list[HttpUrl], NoDecode, Repeatable] = []
    ws: Annotated[list[SocketUrl], NoDecode, Repeatable] = []
    # The public endpoint allows 40 requests of one method in 10 seconds.
    rpc_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 4
    from_slot: SlotSetting | None = None

    db: SecretStr = SecretStr("sqlite:///fairwatch.db")
    role: Annotated[list[Role], NoDecode, Repeatable, Field(min_length=1)] = [*ROLES]
    listen: HostAndPort | None = None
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

    def rules(self) -> Rules:
        return Rules(**{name: getattr(self, name) for name in Rules.model_fields})
