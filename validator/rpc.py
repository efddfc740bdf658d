"""Plain JSON-RPC calls. They share no code with fairwatch, whose answers they are to check."""

import json
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import Any, TypeVar

# Long enough to sit out a restart of the validator on a busy machine.
PATIENCE_SECONDS = 180

T = TypeVar("T")


class ChainError(Exception):
    pass


class UnreachableError(ChainError):
    pass


class Rpc:
    def __init__(self, port: int) -> None:
        self.port = port

    def ask(self, method: str, *params: object) -> Any:
        """One attempt."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        try:
            with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
                connection.request("POST", "/", body, {"Content-Type": "application/json"})
                reply = json.load(connection.getresponse())
        except (OSError, HTTPException, ValueError) as error:
            raise UnreachableError(f"{method} got no answer: {error}") from None
        if "error" in reply:
            raise ChainError(f"{method} failed: {reply['error']['message']}")
        return reply["result"]

    def call(self, method: str, *params: object) -> Any:
        """Wait for a validator that is away."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(UnreachableError):
                return self.ask(method, *params)
            time.sleep(0.3)
        return self.ask(method, *params)

    def slot(self) -> int:
        return self.call("getSlot")

    def balance(self, address: object) -> int:
        return self.call("getBalance", str(address))["value"]

    def pass_slot(self, slot: int) -> None:
        wait_for(lambda: self.slot() > slot, f"a slot after {slot}")


def wait_for(probe: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise ChainError(f"Waited {PATIENCE_SECONDS} s for {what}.")
        time.sleep(0.2)
    return value
