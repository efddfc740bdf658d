"""Every setting, with its type and default. `config/fairwatch.toml` explains each one."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from fairwatch.alerts.settings import AlertSettings
from fairwatch.audit.catalog import Rules
from fairwatch.audit.games import broken_game, installed_games
from fairwatch.audit.tokens import TokenSettings
from fairwatch.pipeline.kafka.settings import BrokerSettings
from fairwatch.setting_types import (
    Address,
    HostAndPort,
    HttpUrl,
    Repeatable,
    Section,
    SlotSetting,
    SocketUrl,
)
from fairwatch.web.settings import DEFAULT_EXPLORER_URL, WebSettings

Role = Literal["subscriber", "verifier", "monitor", "web"]
ROLES: tuple[Role, ...] = get_args(Role)
DEFAULT_PROFILE = "mycryptocasino"
DEFAULT_LISTEN = "127.0.0.1:8780"
SHIPPED = Path(__file__).parent.parent / "profiles" / "descriptions"


def is_path(description: str) -> bool:
    """Otherwise it is the name of a description that is shipped."""
    return not description.isidentifier()


def description_file(description: str) -> Path:
    return Path(description) if is_path(description) else SHIPPED / f"{description}.toml"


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

    def rules(self) -> Rules:
        return Rules(**{name: getattr(self, name) for name in Rules.model_fields})


for _name, _game in installed_games().items():
    if not isinstance(Settings.model_fields[_name].default, _game.rules_type):
        raise broken_game(_name, "cannot be loaded", ValueError("a setting has that name"))
