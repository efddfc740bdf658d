"""Start or stop Agave's test validator on loopback, in the standard library alone."""

import argparse
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.servers import CACHE, NotInstalledError, Server, ServerError
from validator.rpc import ChainError, Rpc, wait_for

RPC_PORT = 8899
FOLDER = CACHE / "validator"

_ENCLOSURE = [sys.executable, "-I", str(Path(__file__).with_name("enclosure.py"))]
# Nobody holds this key. With no --mint, Agave would look for the user's own wallet.
_NOBODY = "1nc1nerator11111111111111111111111111111111"
# By default, a test validator keeps only a few minutes of history.
_ALL_SHREDS = 50_000_000
_FIRST_PRUNING_SLOT = 512

# Begins where pruning can, and has short slots so that its first snapshot comes soon.
PRUNABLE = ("--warp-slot", str(_FIRST_PRUNING_SLOT), "--ticks-per-slot", "32")


class Validator(Server):
    """Its WebSocket is on the port after `port`. `genesis_flags` shape a new chain."""

    name = "validator"
    stop_signal = signal.SIGKILL

    def __init__(
        self,
        folder: Path | None = None,
        port: int | None = None,
        genesis_flags: Sequence[str] = (),
    ) -> None:
        super().__init__(folder, port or _free_pair())
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port + 1}"
        self.rpc = Rpc(self.port)
        self._genesis_flags = genesis_flags
        self._shreds_kept = _ALL_SHREDS
        self._ledger = self.folder / "ledger"

    def stop(self) -> None:
        was_running = self.pid
        super().stop()
        if was_running:
            wait_for(lambda: _is_free(self.port) and _is_free(self.port + 1), "the relay to end")

    def begin_new_chain(self, *genesis_flags: str) -> None:
        """Another genesis, at the same URLs."""
        self.stop()
        shutil.rmtree(self._ledger)
        self._genesis_flags = genesis_flags
        self.start()

    def prune(self) -> None:
        """Have it throw away its history so far. Quick only on a chain that began as PRUNABLE."""
        last_slot = self.rpc.slot()
        # A kill can cost it its newest blocks, so let those be empty.
        self.rpc.pass_slot(last_slot + 8)
        # It cannot restart from the snapshot that a warp leaves.
        wait_for(lambda: self._snapshot_slot() > _FIRST_PRUNING_SLOT, "a snapshot")
        # It counts only the shreds in RocksDB's files, which a restart writes.
        self.stop()
        self._shreds_kept = 1
        self.start()
        wait_for(lambda: self.rpc.call("getFirstAvailableBlock") > last_slot, "it to prune")

    def _snapshot_slot(self) -> int:
        archives = self._ledger.glob("snapshot-*.tar.zst")
        return max((int(each.name.split("-")[1]) for each in archives), default=0)

    def _prepare(self) -> list[str]:
        # Alpenglow finalizes a slot at once, where this build would take 40 seconds.
        genesis = ("--alpenglow", "--mint", _NOBODY, *self._genesis_flags)
        return [
            *_ENCLOSURE,
            *("--relay", str(self.port), str(RPC_PORT)),
            *("--relay", str(self.port + 1), str(RPC_PORT + 1)),
            # Unoptimised code overflows the usual stack.
            *("--", "env", "RUST_MIN_STACK=67108864", "RUST_LOG=warn", str(binary())),
            *("--log", "--ledger", str(self._ledger)),
            *("--limit-ledger-size", str(self._shreds_kept)),
            *("--bind-address", "127.0.0.1", "--rpc-port", str(RPC_PORT)),
            *(() if self._ledger.exists() else genesis),
        ]

    def _answers(self) -> bool:
        try:
            return self.rpc.ask("getHealth") == "ok" and self.rpc.ask("getSlot") > 0
        except ChainError:
            return False


def binary() -> Path:
    """Where build.sh puts it."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = os.environ.get("FAIRWATCH_TEST_VALIDATOR_CACHE") or caches / "fairwatch-validator"
    return Path(cache, "solana-test-validator").absolute()


def check_prerequisites() -> None:
    if not binary().exists():
        raise NotInstalledError("The validator is not built. Run: validator/build.sh")
    if not shutil.which("clang"):
        raise NotInstalledError("The casino program needs clang. On Debian: apt install clang")
    trial = subprocess.run([*_ENCLOSURE, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        raise NotInstalledError(trial.stderr.strip())


def _free_pair() -> int:
    """Below the ports that the kernel hands out, so that none is taken during a restart."""
    ports = random.sample(range(20_000, 32_000, 2), 100)
    return next(port for port in ports if _is_free(port) and _is_free(port + 1))


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def _start(validator: Validator) -> None:
    if not validator.pid:
        check_prerequisites()
        # Otherwise whatever has the port could be taken for our validator.
        if taken := [port for port in (RPC_PORT, RPC_PORT + 1) if not _is_free(port)]:
            raise ServerError(f"Port {taken[0]} is in use. Stop whatever listens there.")
        validator.remove()
        validator.folder.mkdir(parents=True)
        validator.start(detached=True)
    print(f"validator  {validator.url}  {validator.ws_url}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"], help="stop also deletes the chain")
    action = _start if parser.parse_args().action == "start" else Validator.remove
    try:
        action(Validator(FOLDER, RPC_PORT))
    except (ServerError, ChainError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
