"""Draft a description of an unknown game from its IDL and a sample, all but its formula."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from keyword import iskeyword
from typing import Any

from fairwatch.casinos import installed_games
from fairwatch.casinos.described.asides import COMMIT, MAGICBLOCK, PROGRAMS, REVEAL
from fairwatch.casinos.described.description import parse_description
from fairwatch.casinos.described.moments import Types
from fairwatch.casinos.described.parser import MistakeError
from fairwatch.chain import borsh
from fairwatch.chain.idl import Idl, declared_types, default_discriminator, snake_case
from fairwatch.chain.keys import from_base58
from fairwatch.chain.logs import data_of
from fairwatch.chain.transaction import Transaction
from fairwatch.errors import FairwatchError
from fairwatch.init.survey import Instruction, sighash, survey
from fairwatch.model.rounds import WRAPPED_SOL

_HOUSEKEEPING = re.compile(
    "(?=[A-Z])[A-Za-z]{0,20}(Deposit|Withdr|Config|Paus|Authority)[A-Za-z]{0,20}"
)
_TAKEN = ("tx_slot", "tx_time", "tx_signature", "sol_gain", "token_gain")
_SPELLINGS = {"publicKey": "pubkey", "bytes": "Vec<u8>"}
_WRAPPERS = {"vec": "Vec", "option": "Option", "coption": "COption"}
# How such calls begin, and where the round's account is among theirs.
_ASKING = {
    "switchboard": ((COMMIT, REVEAL), 0),
    "orao": ((sighash("request"), sighash("request_v2")), 3),
}
# What reading an IDL of the wrong shape raises.
_ODD = (AttributeError, LookupError, TypeError, ValueError, RecursionError, MistakeError)
_LEFT_TO_WRITE = """
[round]
reused = true    # so that a wrong guess at `round` accuses nobody of closing twice
{token}
# Left to write, from the program's source. Until a rule holds, no round is verified.
#stake = "…"
#payout = "…"

#[rules.result]
#check = "result_mismatch"
#declared = "…"    # the result, as the casino gave it or paid it
#equals = "…"      # the formula
"""


def draft(program: str, sample: Sequence[Transaction], idl: Idl | None) -> str:
    """Raise FairwatchError."""
    try:
        text = "\n".join(_Draft(program, sample, idl).lines())
    except _ODD:
        if idl is None:
            raise
        raise FairwatchError(f"{idl.source} is malformed. Give another with --idl.") from None
    parse_description(text.encode(), "The draft")
    return text


def oracle_calls(
    sample: Sequence[Transaction], sources: Iterable[str] = _ASKING
) -> Iterator[tuple[str, bytes]]:
    """The account and the data of each call that asks an oracle, or reveals its answer."""
    for source, call in product(sources, (e for whole in sample for e in whole.calls())):
        prefixes, place = _ASKING[source]
        if call.program in PROGRAMS[source] and data_of(call).startswith(prefixes):
            yield from ((account, data_of(call)) for account in call.accounts[place : place + 1])


def _name(given: str, taken: set[str]) -> str:
    name = re.sub("[^a-z0-9_]", "", snake_case(given)).lstrip("_0123456789")[:32] or "unnamed"
    tries = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 4)))
    taken.add(name := next(each for each in tries if each not in taken and not iskeyword(each)))
    return name


def _flat(accounts: list[Any]) -> Iterator[str]:
    for each in accounts:
        yield from _flat(each["accounts"]) if "accounts" in each else [each["name"]]


class _Draft:
    def __init__(self, program: str, sample: Sequence[Transaction], idl: Idl | None) -> None:
        self._program, self._sample, self._idl = program, sample, idl
        self._document = idl.document if idl else {}
        self._declared = {
            bytes(each.get("discriminator") or sighash(snake_case(each["name"]))): each
            for each in self._document.get("instructions") or ()
        }
        taken: set[str] = set()
        names = {prefix: _name(each["name"], taken) for prefix, each in self._declared.items()}
        self._found = survey(program, sample, names)
        if not self._found:
            raise FairwatchError(
                f"The sample has no call of {program} with its data, so no description can be "
                "drafted. Check --program, or use a node that keeps whole transactions."
            )
        self._moments = [each for each in self._found if each.role]
        self._types: dict[str, dict[str, list[str]]] = {"structs": {}, "enums": {}}
        self._tables = {each.name: self._moment(each) for each in self._moments}

    def lines(self) -> Iterator[str]:
        title = self._document.get("name") or self._document.get("metadata", {}).get("name", "game")
        name = re.sub("[0-9]", "", _name(title, set()))[:26]
        draw = [*self._draw()]
        harmless = [each for each in self._found if each.harmless]
        read = {event for table in self._tables.values() for event in table if "." in event}
        # Any other event may be play that the draft knows nothing of, and is to be reported.
        events = {self._event_name(e) for each in (*self._moments, *harmless) for e in each.events}
        events.update(filter(_HOUSEKEEPING.fullmatch, self._idl.events if self._idl else ()))
        yield "# Drafted by `fairwatch init`. Roles and `round` are guesses: check them."
        if others := ", ".join(sorted(e.name for e in self._found if e.another_game)):
            yield f"# These look like other games, each to be described in its own file: {others}."
        yield from _assigned(
            {
                "version": 1,
                "name": f"{name}_game" if name in installed_games() else name,
                "program": self._program,
                "ignored_events": sorted(e for e in events if read and f"emits.{e}" not in read)[
                    :256
                ],
                "ignored_instructions": [
                    e.name if sighash(e.name) == e.prefix else e.prefix.hex() for e in harmless
                ],
            }
        )
        for table, types in self._types.items():
            yield from [f"\n[{table}]", *_assigned(types)] if types else ()
        for each in self._moments:
            sizes = sorted({len(use.call.data or b"") - len(each.prefix) for use in each.uses})
            lengths = " or ".join(map(str, sizes[:4]))
            yield f"\n# Calls seen: {len(each.uses):,}, with {lengths} bytes of arguments."
            for head, size in [*{e[:8].hex(): len(e) for e in each.events}.items()][:8]:
                if head in map(self._event_name, each.events):
                    yield f"# It emits {size} bytes that begin {head}. Read them with emits.NAME."
            yield from (f"[moments.{each.name}]", *_assigned(self._tables[each.name]))
        tokens = any(e.meta and b"mint" in bytes(e.meta.post_token_balances) for e in self._sample)
        token = '#token = "…"' if tokens else f"""token = "unbase58('{WRAPPED_SOL}')"    # SOL"""
        yield from (*draw, _LEFT_TO_WRITE.format(token=token))

    def _moment(self, each: Instruction) -> dict[str, Any]:
        declared, taken = self._declared.get(each.prefix), {*_TAKEN}
        if declared:
            accounts = [_name(name, taken) for name in _flat(declared.get("accounts", []))]
            fields = self._fields(declared.get("args"), taken)
        else:
            accounts = [_name(self._account(each, place), taken) for place in each.places]
            size = min(len(use.call.data or b"") for use in each.uses) - len(each.prefix)
            fields = [f"data: u{8 * size}" if size in (1, 2, 4, 8) else f"data: [u8; {size}]"][
                :size
            ]
        accounts += (_name(f"account_{at}", taken) for at in each.places[len(accounts) :])
        table: dict[str, Any] = {"role": each.role, "instruction": each.name}
        if each.prefix != sighash(each.name):
            table["prefix"] = each.prefix.hex()
        table |= {"fields": fields, "accounts": accounts[:64]}
        for name in [*dict.fromkeys(map(self._event_name, each.events))][:8] if self._idl else ():
            if event := next(
                (e for e in self._document.get("events") or () if e["name"] == name), None
            ):
                body = event if "fields" in event else declared_types(self._document)[name]["type"]
                table[f"emits.{name}"] = self._fields(body.get("fields"), taken)
        table["balances"] = bool(accounts and each.role not in ("commit", "step")) or None
        table["many"] = (each.many and each.role not in ("step", "claim")) or None
        if self._has_players():
            table["player"] = accounts[each.player or 0]
        if (
            each.key is not None
            and len(self._moments) > 1
            and not (each.key == each.player and "player" in table)
        ):
            table["round"] = accounts[each.key]
        return table

    def _has_players(self) -> bool:
        """Whether every moment names one, and no round has two."""
        if any(each.player is None for each in self._moments):
            return False
        pairs = {
            pair
            for each in self._moments
            if each.key is not None
            for pair in zip(each.column(each.key), each.column(each.player or 0), strict=True)
        }
        return len(pairs) == len(dict(pairs))

    def _account(self, each: Instruction, place: int) -> str:
        signs = all(use.call.accounts[place] in use.signers for use in each.uses)
        known = {each.key: "game", each.player: "player"}
        return known.get(place, "signer" if signs else f"account_{place}")

    def _event_name(self, event: bytes) -> str:
        layout = self._idl and self._idl.match(event)
        usual = layout and layout.discriminator == default_discriminator(layout.name)
        return (
            layout.name
            if layout and usual and re.fullmatch(r"[A-Z]\w{0,63}", layout.name, re.ASCII)
            else event[:8].hex()
        )

    def _fields(self, declared: Any, taken: set[str], *, whole: bool = False) -> list[str]:
        """A description may stop early, so these end before a type that it cannot read."""
        fields: list[str] = []
        with suppress(*() if whole else _ODD):
            for each in (declared or ())[:64]:
                named = isinstance(each, dict) and "name" in each
                spelt = self._spelt(each["type"] if named else each)
                Types(**self._types).named(spelt)
                fields.append(f"{_name(each['name'] if named else 'item', taken)}: {spelt}")
        return fields

    def _spelt(self, kind: Any) -> str:
        if isinstance(kind, str):
            return _SPELLINGS.get(kind, kind)
        ((form, inner),) = kind.items()
        if form == "array":
            return f"[{self._spelt(inner[0])}; {int(inner[1])}]"
        if form != "defined":
            return f"{_WRAPPERS[form]}<{self._spelt(inner)}>"
        name: str = inner if isinstance(inner, str) else inner["name"]
        body = declared_types(self._document)[name]["type"]
        if not re.fullmatch(r"[A-Z]\w{0,63}", name, re.ASCII):
            raise ValueError(name)
        if body["kind"] == "struct" and name not in self._types["structs"]:
            self._types["structs"][name] = self._fields(body.get("fields"), set(), whole=True)
        elif body["kind"] == "enum" and name not in self._types["enums"]:
            variants = (
                (e["name"], self._fields(e.get("fields"), {"index", "name"}, whole=True))
                for e in body["variants"]
            )
            self._types["enums"][name] = [
                f"{e} {{ {', '.join(own)} }}" if own else e for e, own in variants
            ]
        return name

    def _draw(self) -> Iterator[str]:
        table: dict[str, str | None] = {}
        for each in self._moments:
            if any(use.call.frame and use.call.frame.caller == MAGICBLOCK for use in each.uses):
                own = self._tables[each.name]
                if each.prefix not in self._declared:
                    own["fields"] = ["randomness: [u8; 32]"]
                value = "".join(f"{each.name}.{e.partition(':')[0]}" for e in own["fields"][:1])
                table = {"source": "magicblock", "value": value}
                own["many"] = False if each.role in ("step", "claim") else None
        for source in _ASKING if not table else ():
            if calls := [*oracle_calls(self._sample, [source])]:
                accounts = {account for account, _ in calls}
                answers = {data[73:105] for _, data in calls if data.startswith(REVEAL)}
                table = {
                    "source": source,
                    "value": self._answer(answers),
                    "account": self._naming(accounts),
                }
        if not table and any(MAGICBLOCK in whole.account_keys() for whole in self._sample):
            table = {"source": "magicblock", "value": None}
        if table and all(table.values()):
            yield from ("\n[draw]", *_assigned(table))
        elif table.get("account"):
            yield "\n[draw]    # no field shows the answer, so compute from `oracle_answer`"
            yield from _assigned(table)
        else:
            why = (
                "no field shows its answer or account"
                if table
                else "no oracle was seen: seed, chain or operator?"
            )
            lines = _assigned(
                {key: value or "…" for key, value in (table or {"source": None}).items()}
            )
            yield from (f"\n#[draw]    # {why}", *(f"#{line}" for line in lines))

    def _naming(self, accounts: set[str]) -> str | None:
        for each in (each for each in self._moments if each.role != "settle" and not each.many):
            for place, name in zip(each.places, self._tables[each.name]["accounts"], strict=False):
                if 2 * sum(account in accounts for account in each.column(place)) > len(each.uses):
                    self._tables[each.name]["many"] = False if each.role == "step" else None
                    return f"{each.name}.{name}"
        keys = {*map(from_base58, accounts)}
        named = self._values(self._moments[0])
        return next(
            (name for name, value in named if isinstance(value, bytes) and value in keys), None
        )

    def _answer(self, answers: set[bytes]) -> str | None:
        """ORAO answers elsewhere, so its answer is known only by its name or its length."""
        for name, value in self._values(next(e for e in self._moments if e.role == "settle")):
            whole = (
                value.to_bytes(32, "little").rstrip(b"\0")
                if isinstance(value, int) and value >= 2**24
                else value
            )
            if isinstance(whole, bytes) and len(whole) > 3:
                unseen = not answers and (len(whole) == 64 or re.search(r"\..*(random|vrf)", name))
                if unseen or any(answer.startswith(whole) for answer in answers):
                    return name
        return None

    def _values(self, each: Instruction) -> Iterator[tuple[str, Any]]:
        """Of its last call, by the expression that gives each."""
        table, last = self._tables[each.name], Instruction("", b"", each.uses[-1:])
        sources = [(table["fields"], (last.uses[0].call.data or b"")[len(each.prefix) :])]
        sources += ((table.get(f"emits.{self._event_name(e)}", []), e[8:]) for e in last.events)
        for fields, payload in sources:
            with suppress(ValueError):
                values = borsh.decode(Types(**self._types).record(fields).codec, payload, 0)[0]
                yield from ((f"{each.name}.{name}", value) for name, value in values.items())


def _assigned(table: dict[str, Any]) -> Iterator[str]:
    """TOML writes these values as JSON does."""
    for key, value in table.items():
        if value is not None and (value != [] or key[0].isupper() or "." in key):
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
