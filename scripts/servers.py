"""Throwaway PostgreSQL, PgBouncer and Kafka servers on loopback, in the standard library alone."""

import fcntl
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

CACHE = Path(__file__).resolve().parents[1] / ".cache"
KAFKA_VERSION = "4.1.1"
_PATIENCE_SECONDS = 180

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>fairwatch</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
# Starting quickly and staying small matter more here than the broker's top speed.
_JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
_JAVA += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]


class ServerError(Exception):
    """The message says what to do."""


class NotInstalledError(ServerError):
    pass


class Server:
    """It keeps all its state in a folder, so another process can take it over by that and its port.

    As a context manager, it runs for the block and leaves nothing behind.
    """

    name: str
    stop_signal: signal.Signals

    def __init__(self, folder: Path | None = None, port: int | None = None) -> None:
        self.folder = folder or Path(tempfile.mkdtemp(prefix=f"fairwatch-{self.name}-"))
        self.port = port or free_port()
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    @property
    def pid(self) -> int | None:
        """None unless it runs. The number alone could be another process's by now."""
        try:
            pid = int((self.folder / "pid").read_text())
            command = Path(f"/proc/{pid}/cmdline").read_text() if _has_proc() else _command(pid)
        except (OSError, ValueError):
            return None
        return pid if str(self.folder) in command else None

    def start(self, *, detached: bool = False) -> None:
        """Return once it answers. After `stop`, it comes back with its data and its port."""
        with (self.folder / "log").open("ab") as log:
            self._child = subprocess.Popen(
                self._prepare(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                start_new_session=detached,
                **self._account(),
            )
        (self.folder / "pid").write_text(str(self._child.pid))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._answers():
            if self._child.poll() is not None or time.monotonic() > deadline:
                ending = (self.folder / "log").read_text(errors="replace")[-2000:]
                raise ServerError(f"{self.name} did not start. Its log ends:\n{ending}")
            time.sleep(0.1)

    def stop(self) -> None:
        """As in a crash: it is given no time to put its files in order."""
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, self.stop_signal)
        if self._child:
            self._child.wait(_PATIENCE_SECONDS)
        while self.pid:
            time.sleep(0.1)

    def remove(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _prepare(self) -> list[str]:
        """Make the data directory if there is none, and return the server's command."""
        raise NotImplementedError

    def _answers(self) -> bool:
        raise NotImplementedError

    def _account(self) -> dict:
        return {}


class Postgres(Server):
    name = "postgresql"
    stop_signal = signal.SIGQUIT

    def __init__(self, folder: Path | None = None, port: int | None = None) -> None:
        self._programs = _postgres_programs()
        super().__init__(folder, port)

    @property
    def address(self) -> str:
        return f"postgresql://fairwatch@127.0.0.1:{self.port}/postgres"

    def _prepare(self) -> list[str]:
        data = self.folder / "data"
        if not data.exists():
            if account := self._account():
                os.chown(self.folder, account["user"], account["group"])
            flags = ["--username=fairwatch", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            _run([self._programs / "initdb", *flags, "--no-sync", data], cwd=self.folder, **account)
        return [
            str(self._programs / "postgres"),
            *("-D", str(data), "-h", "127.0.0.1", "-p", str(self.port), "-k", ""),
            *("-c", "max_connections=300"),
        ]

    def _answers(self) -> bool:
        probe = [self._programs / "pg_isready", "--quiet", "--dbname", self.address]
        return subprocess.run(probe, check=False).returncode == 0

    def _account(self) -> dict:
        return _unprivileged()


class PgBouncer(Server):
    """Pools the connections to one PostgreSQL server, in transaction mode."""

    name = "pgbouncer"
    stop_signal = signal.SIGKILL

    def __init__(self, target: str) -> None:
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self._program:
            raise NotInstalledError("PgBouncer is not installed. On Debian: apt install pgbouncer")
        super().__init__()
        self._target = urlsplit(target)

    @property
    def address(self) -> str:
        return f"postgresql://{self._target.username}@127.0.0.1:{self.port}{self._target.path}"

    def _prepare(self) -> list[str]:
        target, file = self._target, self.folder / "pgbouncer.ini"
        password = f"password={target.password}" if target.password else ""
        lines = [
            "[databases]",
            f"* = host={target.hostname} port={target.port} user={target.username} {password}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            # Few connections, taken in turn, so that a client keeps meeting another one.
            "default_pool_size = 3",
            "server_round_robin = 1",
        ]
        file.write_text("\n".join(lines) + "\n")
        if account := self._account():
            os.chown(self.folder, account["user"], account["group"])
        return [str(self._program), str(file)]

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _account(self) -> dict:
        return _unprivileged()


class Kafka(Server):
    """One node in KRaft mode. `listeners` adds ports by security protocol."""

    name = "kafka"
    stop_signal = signal.SIGKILL

    def __init__(
        self,
        folder: Path | None = None,
        port: int | None = None,
        *,
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, object] | None = None,
        format_flags: tuple[str, ...] = (),
    ) -> None:
        self._java = [*_JAVA, "-cp", f"{_kafka_jars()}/*"]
        super().__init__(folder, port)
        self._listeners = {"PLAINTEXT": self.port, **(listeners or {})}
        self._properties = properties or {}
        self._format_flags = format_flags

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def _prepare(self) -> list[str]:
        file = self.folder / "server.properties"
        if not file.exists():
            lines = (f"{name}={value}\n" for name, value in self._configuration().items())
            file.write_text("".join(lines))
            formatting = ["format", "--cluster-id", f"A{os.urandom(10).hex()}A", "--config", file]
            _run([*self._java, "kafka.tools.StorageTool", *formatting, *self._format_flags])
        return [*self._java, "kafka.Kafka", str(file)]

    def _configuration(self) -> dict[str, object]:
        public = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self._listeners.items())
        controller = f"127.0.0.1:{free_port()}"
        protocols = [f"{name}:{name}" for name in self._listeners] + ["CONTROLLER:PLAINTEXT"]
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": self.folder / "data",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": ",".join(protocols),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 2**21,
            **self._properties,
        }

    def _answers(self) -> bool:
        # The port opens just before requests are served. This is an ApiVersions request.
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
                connection.sendall(bytes.fromhex("0000000a 0012 0000 00000001 ffff"))
                return bool(connection.recv(4096))
        except OSError:
            return False


def free_port() -> int:
    """A free port, left in TIME_WAIT so that the kernel offers it to nobody else for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def _unprivileged() -> dict:
    """PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _postgres_programs() -> Path:
    # Debian keeps the server's programs off the path.
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        raise NotInstalledError("PostgreSQL is not installed. On Debian: apt install postgresql")
    return Path(found).resolve().parent


def _kafka_jars() -> Path:
    jars = CACHE / f"kafka-{KAFKA_VERSION}"
    if not shutil.which("java") or not (jars.is_dir() or shutil.which("mvn")):
        raise NotInstalledError(
            "Kafka needs Java 17 or newer, and Maven to fetch it. "
            "On Debian: apt install default-jre-headless maven"
        )
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.is_dir():
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                Path(work, "pom.xml").write_text(_POM)
                _run(["mvn", "--batch-mode", "--quiet", _COPY_JARS], cwd=work)
                Path(work, "target", "dependency").rename(jars)
    return jars


def _run(command: list, **options) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise ServerError(f"{command[0]} failed:\n{(result.stdout + result.stderr)[-2000:]}")


def _has_proc() -> bool:
    return Path("/proc/self/cmdline").exists()


def _command(pid: int) -> str:
    listing = ["ps", "-ww", "-o", "command=", "-p", str(pid)]
    return subprocess.run(listing, capture_output=True, text=True, check=False).stdout
