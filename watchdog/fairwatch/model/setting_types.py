"""Types for the configuration's tables, which each package defines for itself."""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from fairwatch.chain.keys import is_address
from fairwatch.chain.transaction import MAX_SLOT

_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
# A key begins a line, a heading or an entry of an inline table.
_DEEP_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY_PART}[ \t]*+\.[ \t]*+){{16}}", re.MULTILINE)


def read_toml(text: str) -> dict[str, Any]:
    """Raise ValueError. The parser's time and memory grow with the square of a key's depth."""
    if deep := _DEEP_KEY.search(text):
        line = text.count("\n", 0, deep.start()) + 1
        raise ValueError(f"a key has over 16 parts, so shorten it (at line {line})")
    return tomllib.loads(text)


class Section(BaseModel):
    """A table of the configuration."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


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
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8780")
    return text


_HEADER = re.compile(r"(?:(\S+) +)??([A-Za-z0-9_-]+): +([!-~][ -~]*)")


def _header(secret: SecretStr) -> SecretStr:
    if not _HEADER.fullmatch(text := secret.get_secret_value().strip()):
        raise ValueError("must be NAME: VALUE or HOST NAME: VALUE, such as x-token: 123abc")
    return SecretStr(text)


@dataclass(frozen=True)
class NodeAccess:
    """How nodes are reached, over HTTP and WebSocket alike."""

    headers: list[str] = field(default_factory=list, repr=False)
    first_url: str = field(default="", repr=False)
    proxy: str | None = field(default=None, repr=False)

    def headers_for(self, url: str) -> dict[str, str]:
        """One provider's token must not reach another, so a header is for one host."""
        first, its = urlsplit(self.first_url).hostname, urlsplit(url)
        names = its.hostname, f"{its.hostname}:{its.port}"
        parts = (each.groups() for each in map(_HEADER.fullmatch, self.headers) if each)
        return {
            name: value for host, name, value in parts if (host or first or "").lower() in names
        }


Header = Annotated[SecretStr, AfterValidator(_header)]
HttpUrl = Annotated[SecretStr, AfterValidator(_url_with("http", "https"))]
SocketUrl = Annotated[SecretStr, AfterValidator(_url_with("ws", "wss"))]
HostAndPort = Annotated[str, AfterValidator(_host_and_port)]
Address = Annotated[str, AfterValidator(_address)]
Repeatable = BeforeValidator(_as_list)
IgnoredEvent = Annotated[str, Field(pattern="^(([0-9a-fA-F]{2})+|[A-Z][A-Za-z0-9_]*)$")]
SlotSetting = Annotated[int, Field(ge=0, le=MAX_SLOT)]
EdgeSetting = Annotated[int, Field(ge=0, lt=10_000)]
