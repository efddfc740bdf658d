"""A moment is an event, instruction or line that plays a part in a round."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from msgspec import Struct

from fairwatch.audit.described.fields import Key, Pattern, Text, Types, add_name
from fairwatch.audit.described.schema import MomentTable
from fairwatch.audit.expressions.evaluator import Evaluator, Tree, UnknownError
from fairwatch.audit.expressions.functions import EvaluationError
from fairwatch.audit.expressions.parser import MistakeError, Names, Shape, parse
from fairwatch.audit.game import InputSpec
from fairwatch.chain import borsh
from fairwatch.chain.events import Event
from fairwatch.chain.idl import default_discriminator
from fairwatch.chain.inputs import Input, Need, Request, Source
from fairwatch.chain.keys import address_of, from_base58

_KEY_STEPS = 1000
_OF_TRANSACTION = ("tx_slot", "tx_time", "tx_signature")


class Seen(Struct, gc=False):
    fields: dict[str, Any]
    identity: bytes = b""
    """The whole of what names the round, of which its key has room for 64 bits."""


@contextmanager
def at(*path: str) -> Iterator[None]:
    """Say under which keys a mistake lies."""
    try:
        yield
    except MistakeError as mistake:
        mistake.path = (*path, *mistake.path)
        raise


def expression(table: object, key: str, names: Names) -> Tree | None:
    with at(key):
        return None if (source := getattr(table, key)) is None else parse(source, names)


def counter_of(name: int | bytes) -> int:
    if isinstance(name, int) and 0 <= name < 2**64:
        return name
    return int.from_bytes(sha256(_as_bytes(name)).digest()[:8]) >> 1


class Moment:
    def __init__(self, table: MomentTable, types: Types) -> None:
        self.table, self.role = table, table.role
        self.many = table.role in ("step", "claim") if table.many is None else table.many
        self.closes = self.role == "settle" or (
            self.role in ("refund", "forfeit") and not self.many
        )
        self.shape: dict[str, Shape] = {}
        with at("fields"):
            self._layout = types.record(table.fields)
            self._add(self._layout.shape)
        with at("log"):
            self._line = None if table.log is None else Pattern(table.log)
            self._add(self._line.shape if self._line else {})
        with at("accounts"):
            for name in table.accounts:
                add_name(self.shape, name)
        self._events = {}
        for name, fields in table.emits.items():
            with at("emits", name):
                layout = self._events[default_discriminator(name)] = types.record(fields)
                self._add(layout.shape)
        with at("logs"):
            self._lines = [*map(Pattern, table.logs)]
            for each in self._lines:
                self._add(each.shape)
        if table.balances:
            accounts = dict.fromkeys(each for each in table.accounts if each != "_")
            self._add({"sol_gain": accounts, "token_gain": accounts})
        self._when = expression(table, "when", self.shape)
        self._add(dict.fromkeys(_OF_TRANSACTION))
        self._player = expression(table, "player", self.shape)
        self._round = expression(table, "shared_by" if table.shared_by else "round", self.shape)
        self.request = self._request()

    def input(self, *, required: bool) -> InputSpec:
        name = self.table.event or self.table.instruction or "log"
        return InputSpec(name, self.request, self.read, required)

    def read(self, given: Input) -> Seen | None:
        """Raise ValueError if it does not fit the description."""
        if self._line:
            fields = self._line.read(given.line or "")
        else:
            payload = (given.event if self.table.event else given.data) or b""
            fields = borsh.decode(self._layout.codec, payload, len(self.request.prefix))[0]
        if fields is None:
            return None
        accounts = dict(zip(self.table.accounts, given.accounts or (), strict=False))
        accounts.pop("_", None)
        fields |= {name: _key(address) for name, address in accounts.items()}
        for prefix, layout in self._events.items():
            if event := next((e for e in given.events or () if e.startswith(prefix)), None):
                fields |= borsh.decode(layout.codec, event, len(prefix))[0]
        for pattern in self._lines:
            fields |= next(filter(None, map(pattern.read, given.text or ())), {})
        if self.table.balances:
            fields |= _gains(given, accounts)
        return Seen(fields) if self._when is None or _value(self._when, fields, "when") else None

    def locate(self, seen: Seen, event: Event, *, alone: bool) -> tuple[str, int]:
        """The player and the counter. `alone` says that it is the whole of its round."""
        player = (
            b"" if self._player is None else _value(self._player, record(seen, event), "player")
        )
        if self._player and not (isinstance(player, bytes) and len(player) == 32):
            raise ValueError("its player is not a key of 32 bytes")
        name = f"{event.signature}:{event.position}".encode() if alone else 0
        if self._round:
            name = _value(self._round, record(seen, event), "round")
        if not isinstance(name, int | bytes):
            raise ValueError("its round is named by neither an integer nor bytes")
        seen.identity = _as_bytes(name)
        return address_of(bytes(player)) if player else "", counter_of(name)

    def _add(self, shape: dict[str, Shape]) -> None:
        for name, inner in shape.items():
            add_name(self.shape, name, inner)

    def _request(self) -> Request:
        table = self.table
        source: Source = "event" if table.event else "call" if table.instruction else "line"
        prefix = sha256(f"global:{table.instruction}".encode()).digest()[:8]
        if table.event or self._line:
            prefix = self._line.prefix if self._line else default_discriminator(table.event or "")
        wanted: dict[Need, object] = {
            "call": table.accounts,
            "text": table.logs,
            "events": table.emits,
            "balances": table.balances,
            "exposed": table.balances,
        }
        return Request(
            source,
            bytes.fromhex(table.prefix) if table.prefix else prefix,
            frozenset(need for need, given in wanted.items() if given),
            accepts=self._accepts if self._line or self._when else None,
            companions=(*self._events,),
        )

    def _accepts(self, given: Input) -> bool:
        try:
            return self.read(given) is not None
        except ValueError:
            return True  # It is then reported as unreadable.


def record(seen: Seen, event: Event) -> dict[str, Any]:
    """A moment as expressions see it."""
    time = UnknownError("tx_time") if event.time is None else event.time
    own = event.slot, time, Text(event.signature.encode())
    return seen.fields | dict(zip(_OF_TRANSACTION, own, strict=True))


def _value(tree: Tree, fields: dict[str, Any], key: str) -> Any:
    try:
        return Evaluator(_KEY_STEPS).value(tree, fields)
    except UnknownError as error:
        raise ValueError(f"it lacks the field {error}, which `{key}` reads") from None
    except EvaluationError as error:
        raise ValueError(f"in `{key}`, {error}") from None


def _as_bytes(name: int | bytes) -> bytes:
    return bytes(name) if isinstance(name, bytes) else b"%d" % name


def _key(address: str) -> Key:
    if len(address) > 44:
        raise ValueError("one of its accounts is no address")
    return Key(from_base58(address))


def _gains(given: Input, accounts: dict[str, str]) -> dict[str, Any]:
    """Balances are the whole transaction's, so an account that others touch tells nothing."""
    balances, unknown = given.balances, UnknownError("balances")
    if balances is None or given.exposed is None or given.earlier or given.later:
        return {"sol_gain": unknown, "token_gain": unknown}
    sol: dict[str, Any] = {}
    tokens: dict[str, Any] = {}
    for name, address in accounts.items():
        exposed = address in given.exposed
        held = (each.gain for each in balances.changes if each.mint and each.account == address)
        sol[name] = unknown if exposed else balances.gain(address)
        tokens[name] = unknown if exposed else sum(held)
    return {"sol_gain": sol, "token_gain": tokens}
