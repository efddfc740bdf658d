"""Attribute a transaction's log lines to programs by replaying the call stack."""

import re
from binascii import a2b_base64
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

_DATA = "Program data: "
_TEXT = "Program log: "
_TRUNCATED = "Log truncated"
# Programs cannot print a whole line of this shape: their text always comes behind a prefix.
_FRAME = re.compile(
    r"Program ([0-9A-Za-z]+) (?:invoke \[([0-9]{1,2})\]|success|failed: .*)", re.DOTALL
)


class LogScan(Struct, frozen=True, gc=False):
    payloads: tuple[bytes, ...]
    """What the program itself emitted, in order."""
    complete: bool
    """False if the log was cut short or damaged, so that later events may be missing."""
    self_calls: int
    """How often the program called itself. `emit_cpi!` does, and keeps its payload out of logs."""


def scan_logs(lines: Iterable[str], program: str) -> LogScan:
    """Read up to the first sign of a hole: past it, the stack cannot be trusted."""
    payloads: list[bytes] = []
    stack: list[str] = []
    self_calls, garbled = 0, False
    called, consumed, returned = _usual_lines(program)
    for line in lines:
        if line == called and not stack:
            stack.append(program)
        elif line == returned and stack and stack[-1] == program:
            stack.pop()
        elif not stack and line != _TRUNCATED and not _FRAME.fullmatch(line):
            garbled = True  # The runtime logs nothing outside a call, so a call's line is damaged.
        elif line.startswith(_DATA):
            field = line[len(_DATA) :]
            # An Anchor event is exactly one field.
            if stack[-1] == program and field and " " not in field:
                payloads.append(_payload(field))
        elif line.startswith((consumed, _TEXT)):
            continue
        elif frame := _FRAME.fullmatch(line):
            if not _follow(stack, *frame.groups()):
                break
            self_calls += frame[2] is not None and stack[-2:] == [program, program]
        elif line == _TRUNCATED:
            break
    else:
        return LogScan(tuple(payloads), not stack and not garbled, self_calls)
    return LogScan(tuple(payloads), False, self_calls)


def _follow(stack: list[str], callee: str, depth: str | None) -> bool:
    """Enter or leave a call, and return whether that fits the calls so far."""
    if depth is None:
        return bool(stack) and stack.pop() == callee
    stack.append(callee)
    return int(depth) == len(stack)


@lru_cache(maxsize=16)
def _usual_lines(program: str) -> tuple[str, str, str]:
    """Most lines are one of these, and a comparison is much cheaper than the pattern."""
    return (
        f"Program {program} invoke [1]",
        f"Program {program} consumed ",
        f"Program {program} success",
    )


def _payload(field: str) -> bytes:
    try:
        return a2b_base64(field, strict_mode=True)
    except ValueError:
        # Kept as it came, so that it is reported as undecodable and does not vanish.
        return field.encode(errors="replace")
