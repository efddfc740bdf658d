"""Tell a refusal by the brokers from an outage, and wait an outage out in public."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog
from aiokafka import errors

from fairwatch.chain.pacing import backoff
from fairwatch.errors import FairwatchError
from fairwatch.health import Health
from fairwatch.pipeline.kafka.cluster import TIMEOUT_SECONDS, Cluster
from fairwatch.pipeline.kafka.tokens import NoTokenError, TokenRefusedError

log = structlog.get_logger()

_REPEAT_SECONDS = 60


class Outages:
    def __init__(self, cluster: Cluster, health: Health, stage: str) -> None:
        self._cluster = cluster
        self._health = health
        self._stage = stage
        self._part = f"{stage} broker"
        self._has_worked = False
        self._failures = 0
        self._log_again_at = 0.0
        self._overdue: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def awaiting_answer(self) -> AsyncIterator[None]:
        """Give the brokers the whole request time-out, but tell of their silence before it ends."""
        deadline = asyncio.timeout(self._cluster.settings.request_timeout_seconds)

        def tell() -> None:
            self._overdue.add(deadline)
            self._report(f"no answer for {TIMEOUT_SECONDS} seconds")

        telling = asyncio.get_running_loop().call_later(TIMEOUT_SECONDS, tell)
        try:
            async with deadline:
                yield
        finally:
            telling.cancel()
            self._overdue.discard(deadline)

    def working(self) -> None:
        # A poll comes back empty from a silent broker too.
        if self._overdue:
            return
        if self._health.recover(self._part):
            log.info("Kafka works again", stage=self._stage)
        self._has_worked, self._failures, self._log_again_at = True, 0, 0

    async def wait_after(self, error: BaseException) -> None:
        """Wrong settings end a process that is starting. One that has worked keeps trying."""
        refusal = str(error) if isinstance(error, FairwatchError) else self._refusal(error)
        if refusal and not self._has_worked:
            raise FairwatchError(refusal) from None
        self._report(refusal or self._cause(error))
        self._failures += 1
        await asyncio.sleep(backoff(self._failures, longest=5))

    def _report(self, reason: str) -> None:
        self._health.fail(self._part, "Kafka is unreachable, or refuses us")
        if time.monotonic() >= self._log_again_at:
            self._log_again_at = time.monotonic() + _REPEAT_SECONDS
            log.error(
                "stopped until Kafka works",
                stage=self._stage,
                brokers=self._cluster.brokers,
                reason=reason,
            )

    def _refusal(self, error: BaseException) -> str | None:
        cluster, settings = self._cluster, self._cluster.settings
        match error:
            case TokenRefusedError():
                return str(error)
            case ssl.SSLCertVerificationError():
                return (
                    f"Kafka's certificate is not trusted: {error.verify_message}. Give its "
                    "authority in broker.ca_file, and use a host name that the certificate lists."
                )
            case errors.SaslAuthenticationFailed() | errors.AuthenticationFailedError():
                return (
                    "Kafka refuses the user name or the password. Check broker.sasl_username, "
                    "broker.sasl_password and broker.sasl_mechanism."
                )
            case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
                return (
                    f"Kafka does not offer SASL with {settings.sasl_mechanism} on that port. "
                    "Check broker.sasl_mechanism and broker.security_protocol."
                )
            case errors.TopicAuthorizationFailedError() | errors.ClusterAuthorizationFailedError():
                return (
                    f"Kafka denies this user access. Allow a subscriber to write {cluster.topic}, "
                    f"and a verifier to read it and to write {cluster.dead_letter_topic}."
                )
            case errors.GroupAuthorizationFailedError():
                return f"Kafka denies this user the group {cluster.group}. Allow it to read that."
            case errors.InvalidSessionTimeoutError():
                return (
                    "Kafka refuses broker.session_timeout_seconds. Keep it within the brokers' "
                    "group.min.session.timeout.ms and group.max.session.timeout.ms."
                )
        return None

    def _cause(self, error: BaseException) -> str:
        cause = "no answer in time" if isinstance(error, TimeoutError) else str(error)
        cause = cause or type(error).__name__
        if self._has_worked or isinstance(error, ConnectionRefusedError | NoTokenError):
            return cause
        # A listener that speaks another protocol, or wants a certificate, just hangs up.
        return (
            f"{cause}. If the broker is up, check its advertised listeners, and that this port "
            f"takes broker.security_protocol {self._cluster.settings.security_protocol} with "
            "these credentials."
        )
