"""Start or stop Agave's test validator on loopback, in the standard library alone."""

import argparse
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from scripts.servers import CACHE, NotInstalledError, Server, ServerError
from validator.rpc import ChainError, Rpc, wait_for

RPC_PORT = 8899
FOLDER = CACHE / "validator"

_ENCLOSURE = [sys.executable, "-I", str(Path(__file__).with_name("enclosure.py"))]
# Nobody holds this key. With no --mint, Agave would look for the user's own wallet.
_NOBODY = "1nc1nerator11111111111111111111111111111111"
_ALL_SHREDS = 50_000_000
_PRUNING_MARGIN_SLOTS = 4


class Validator(Server):
    """Its WebSocket is on the port after `port`. `first_slot` makes a new chain skip ahead."""

    name = "validator"
    stop_signal = signal.SIGKILL

    def __init__(
        self, folder: Path | None = None, port: int | None = None, *, first_slot: int = 0
    ) -> None:
        super().__init__(folder, port or _free_pair())
        self.url = f"http://127.0.0.1:{self.port}"
        self.ws_url = f"ws://127.0.0.1:{self.port + 1}"
        self.rpc = Rpc(self.port)
        self._first_slot = first_slot
        self._shreds_kept = _ALL_SHREDS

    def stop(self) -> None:
        was_running = self.pid
        super().stop()
        if was_running:
            wait_for(lambda: _is_free(self.port) and _is_free(self.port + 1), "the relay to end")

    def begin_new_chain(self, first_slot: int = 0) -> None:
        """Another genesis, at the same URLs."""
        self.stop()
        shutil.rmtree(self.folder / "ledger")
        self._first_slot = first_slot
        self.start()

    def prune_through(self, slot: int) -> None:
        """Agave prunes only past slot 512, and only what a restart has flushed to disk."""
        self.rpc.pass_slot(max(slot + _PRUNING_MARGIN_SLOTS, 512))
        self.stop()
        self._shreds_kept = 1
        self.start()
        wait_for(lambda: self.rpc.call("getFirstAvailableBlock") > slot, "the ledger to be pruned")

    def _prepare(self) -> list[str]:
        skips_ahead = self._first_slot and not (self.folder / "ledger").exists()
        return [
            *_ENCLOSURE,
            *("--relay", str(self.port), str(RPC_PORT)),
            *("--relay", str(self.port + 1), str(RPC_PORT + 1)),
            # Unoptimised code overflows the usual stack.
            *("--", "env", "RUST_MIN_STACK=67108864", "RUST_LOG=warn", str(binary())),
            *("--log", "--ledger", str(self.folder / "ledger"), "--mint", _NOBODY),
            *("--bind-address", "127.0.0.1", "--rpc-port", str(RPC_PORT)),
            *("--limit-ledger-size", str(self._shreds_kept)),
            *(("--warp-slot", str(self._first_slot)) if skips_ahead else ()),
            # Alpenglow finalizes a slot at once, where this build would take 40 seconds.
            "--alpenglow",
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
