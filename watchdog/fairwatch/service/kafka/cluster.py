"""Reach the brokers and see to the topics. Tell a refusal from an outage, and wait that out."""

import asyncio
import random
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import AIOKafkaConnection, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from fairwatch.config.settings import BrokerSettings
from fairwatch.errors import FairwatchError
from fairwatch.rpc.pacing import backoff
from fairwatch.service.kafka.recovery import Topic
from fairwatch.service.kafka.tokens import NoTokenError, TokenRefusedError, Tokens
from fairwatch.service.runtime import Health

log = structlog.get_logger()

TIMEOUT_SECONDS = 10
"""The client retries much for ever and in silence. Past this, we report it."""
BROKER_ERRORS = (errors.KafkaError, OSError)

_CLOSING_SECONDS = 3
# Azure drops a connection that has been idle for four minutes, and does not say so.
_IDLE_MILLISECONDS = 180_000
_BATCH_BYTES = 2**18
_MOST_REPLICAS = 3

_REPEAT_SECONDS = 60


class Cluster:
    def __init__(self, brokers: list[str], settings: BrokerSettings, program: str) -> None:
        self.brokers = brokers
        self.settings = settings
        self.topic = settings.topic or f"fairwatch.{program}"
        self.dead_letter_topic = settings.dead_letter_topic or f"{self.topic}.dead"
        self.group = settings.group or f"{self.topic}.verifiers"
        self._created: set[str] = set()
        self._stopping: set[asyncio.Task[None]] = set()
        self._tokens = Tokens(settings) if settings.uses_tokens else None
        # A bad file is refused now. Each connection reads the files again, as they may be renewed.
        self._access()

    async def prepare(self) -> Topic:
        """Create the topics if need be, and describe the main one."""
        async with asyncio.timeout(2 * TIMEOUT_SECONDS):
            if self._tokens:
                await self._try_token(self._tokens)
            admin = AIOKafkaAdminClient(**self._client())
            try:
                await self._start(admin)
                await self._ensure(admin, self.topic, self.settings.partitions)
                await self._ensure(admin, self.dead_letter_topic, 1)
                (described,) = await admin.describe_topics([self.topic])
            finally:
                await admin.close()
            if not described["partitions"]:
                raise errors.LeaderNotAvailableError
            places = [TopicPartition(self.topic, n) for n in range(len(described["partitions"]))]
            async with self.consumer() as consumer:
                beginnings = await consumer.beginning_offsets(places)
        created, self._created = self.topic in self._created, set()
        return Topic(self.topic, beginnings, created)

    @asynccontextmanager
    async def producer(self) -> AsyncIterator[AIOKafkaProducer]:
        # An idempotent producer never gives a batch up, so it could not be stopped in an outage.
        # This one keeps each partition's order too, and verifiers take repeats in any case.
        producer = AIOKafkaProducer(**self._client(), acks="all", max_batch_size=_BATCH_BYTES)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await producer.start()
            yield producer
        finally:
            await self._stop(producer)

    @asynccontextmanager
    async def consumer(self, *, in_group: bool = False) -> AsyncIterator[AIOKafkaConsumer]:
        session_ms = int(1000 * self.settings.session_timeout_seconds)
        client = self._client()
        # A request to join the group may be held until a dead member's session ends.
        request_ms = max(client["request_timeout_ms"], session_ms + 1000 * TIMEOUT_SECONDS)
        consumer = AIOKafkaConsumer(
            **client | {"request_timeout_ms": request_ms},
            group_id=self.group if in_group else None,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 3),
            fetch_max_bytes=2**24,
        )
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await consumer.start()
            yield consumer
        finally:
            await self._stop(consumer)

    async def _stop(self, client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
        """With the broker gone, stopping lasts until requests time out. Nobody waits for that."""
        stopping = asyncio.create_task(client.stop())
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopped)
        await asyncio.wait([stopping], timeout=_CLOSING_SECONDS)

    def _stopped(self, stopping: asyncio.Task[None]) -> None:
        self._stopping.remove(stopping)
        if not stopping.cancelled() and (error := stopping.exception()):
            log.debug("a Kafka client did not stop cleanly", reason=type(error).__name__)

    async def _start(self, admin: AIOKafkaAdminClient) -> None:
        try:
            await admin.start()
        except errors.KafkaConnectionError:
            # The client keeps the cause to itself. One connection of our own shows it.
            await (await self._connect(self.brokers[0])).close()
            raise

    async def _try_token(self, tokens: Tokens) -> None:
        """The client takes a broker's refusal of a token for success. The next request tells."""
        await tokens.token()
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS / 2):
                connection = await self._connect(random.choice(self.brokers))
        except BROKER_ERRORS:
            return  # Another broker may be up. If none is, what follows says why.
        try:
            accepted = bool((await connection.send(MetadataRequest([]))).brokers)
        except errors.KafkaConnectionError:
            accepted = False
        finally:
            connection.close()
        if not accepted:
            tokens.forget()
            raise TokenRefusedError(
                "Kafka refuses the OAuth token. Check that it has not expired, and that its "
                "issuer, audience and scope, and broker.oauth_extensions, are what the brokers "
                "expect."
            )

    async def _connect(self, broker: str) -> AIOKafkaConnection:
        host, _, port = broker.rpartition(":")
        return await create_conn(host.strip("[]"), int(port), **self._access())

    async def _ensure(self, admin: AIOKafkaAdminClient, topic: str, partitions: int) -> None:
        # Asking for a topic by name could make the broker create it with one partition.
        if topic not in await admin.list_topics():
            await self._create(admin, topic, partitions)
            while topic not in await admin.list_topics():  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def _create(self, admin: AIOKafkaAdminClient, topic: str, partitions: int) -> None:
        brokers = len((await admin.describe_cluster())["brokers"])
        replicas = self.settings.replication_factor or min(_MOST_REPLICAS, brokers)
        configuration = {
            # Compaction would keep only each player's last event.
            "cleanup.policy": "delete",
            "compression.type": "producer",
            "min.insync.replicas": "2" if replicas > 2 else "1",
        }
        request = NewTopic(topic, partitions, replicas, topic_configs=configuration)
        ((_topic, code, *said),) = (await admin.create_topics([request])).topic_errors
        error = errors.for_code(code)
        if error is errors.NoError:
            self._created.add(topic)
            log.info("created a topic", topic=topic, partitions=partitions, replicas=replicas)
        elif error.retriable:
            raise error
        elif error is not errors.TopicAlreadyExistsError:
            raise FairwatchError(
                f"Kafka shows no topic {topic}, and refuses to create it with {replicas} "
                f"replica(s): {said[0] if said and said[0] else error.message} "
                "Change the [broker] settings, let this user see the topic, or have it created: "
                f"kafka-topics.sh --bootstrap-server {self.brokers[0]} --create --topic {topic} "
                f"--partitions {partitions} --config cleanup.policy=delete"
            )

    def _client(self) -> dict[str, Any]:
        ages = {"metadata_max_age_ms": 30_000, "connections_max_idle_ms": _IDLE_MILLISECONDS}
        return {"bootstrap_servers": self.brokers, **ages, **self._access()}

    def _access(self) -> dict[str, Any]:
        settings, password = self.settings, self.settings.sasl_password
        return {
            "client_id": "fairwatch",
            "request_timeout_ms": int(1000 * settings.request_timeout_seconds),
            "security_protocol": settings.security_protocol,
            "ssl_context": _tls_context(settings) if settings.uses_tls else None,
            "sasl_mechanism": settings.sasl_mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": password and password.get_secret_value(),
            "sasl_oauth_token_provider": self._tokens,
        }


def _tls_context(settings: BrokerSettings) -> ssl.SSLContext:
    files = f"broker.ca_file {settings.ca_file}"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            key_file = settings.key_file or settings.cert_file
            files = f"broker.cert_file {settings.cert_file} with the key in {key_file}"
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise FairwatchError(
            f"Cannot use {files}: {error.strerror}. Give readable, unencrypted PEM files."
        ) from None
    return context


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
