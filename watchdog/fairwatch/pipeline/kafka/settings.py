"""How to reach the brokers, and which topics to use."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from fairwatch.setting_types import Section


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", text):
        raise ValueError("must be up to 200 letters, digits, dots, hyphens and underscores")
    return text


_Name = Annotated[str, AfterValidator(_name)]


class BrokerSettings(Section):
    """The `[broker]` table."""

    topic: _Name | None = None
    dead_letter_topic: _Name | None = None
    group: _Name | None = None
    # Rounds hash into 120 lanes, so any further partition would stay empty.
    partitions: Annotated[int, Field(ge=1, le=120)] = 12
    replication_factor: Annotated[int, Field(ge=1, le=100)] | None = None
    session_timeout_seconds: Annotated[float, Field(ge=1, le=300)] = 10

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        """A credential that would be ignored means that the protocol is not the one intended."""
        uses_sasl = self.security_protocol.startswith("SASL")
        if uses_sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"with {self.security_protocol}, set sasl_username and sasl_password")
        if not uses_sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("for SASL, set security_protocol to SASL_SSL or SASL_PLAINTEXT")
        if not self.uses_tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("for certificates, set security_protocol to SSL or SASL_SSL")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.topic and self.topic == self.dead_letter_topic:
            raise ValueError("dead_letter_topic must differ from topic")
        return self
