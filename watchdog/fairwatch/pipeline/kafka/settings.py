"""How to reach the brokers, and which topics to use."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from fairwatch.setting_types import HttpUrl, Section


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
