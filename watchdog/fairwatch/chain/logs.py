"""Attribute a transaction's log lines to the calls that wrote them, by replaying the call stack."""

import re
from binascii import a2b_base64
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from fairwatch.chain.keys import TOKEN_2022, from_base58
from fairwatch.chain.transaction import Call, MalformedTransactionError

DATA = "Program data: "
TEXT = "Program log: "
TRUNCATED = "Log truncated"
_LOG_BYTES = 10_000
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
    from_callees: tuple[bytes, ...] = ()
    """What the programs that it called emitted."""


def scan_logs(lines: Iterable[str], program: str) -> LogScan:
    """Read up to the first sign of a hole: past it, the stack cannot be trusted."""
    payloads: list[bytes] = []
    stack: list[str] = []
    from_callees: list[bytes] = []
    self_calls, garbled = 0, False
    called, consumed, returned = _usual_lines(program)
    for line in lines:
        if line == called and not stack:
            stack.append(program)
        elif line == returned and stack and stack[-1] == program:
            stack.pop()
        elif not stack and line != TRUNCATED and not _frame_of(line):
            garbled = True  # The runtime logs nothing outside a call, so a call's line is damaged.
        elif line.startswith(DATA):
            field = line[len(DATA) :]
            # An Anchor event is exactly one field.
            if field and " " not in field and _answers_for(program, stack):
                (payloads if stack[-1] == program else from_callees).append(_payload(field))
        elif line.startswith((consumed, TEXT)):
            continue
        elif frame := _frame_of(line):
            if not _follow(stack, *frame):
                break
            self_calls += frame[0] == program and frame[1] is not None and stack[-2:-1] == [program]
        elif line == TRUNCATED:
            break
        else:
            garbled |= not line.isascii()  # The runtime's own words are, so an editor changed it.
    else:
        return LogScan(tuple(payloads), not stack and not garbled, self_calls, (*from_callees,))
    return LogScan(tuple(payloads), False, self_calls, (*from_callees,))


class Frame(Struct):
    """One call in a log. Only what was logged while it was atop the stack is its own."""

    program: str
    caller: str | None
    text: list[str] = []
    events: list[bytes] = []
    returned: bool = False


def frames_of(lines: Iterable[str]) -> list[Frame]:
    """In the order of execution, up to the first sign of a hole."""
    frames: list[Frame] = []
    running: list[Frame] = []
    stack: list[str] = []
    for line in takewhile(lambda line: line != TRUNCATED, lines):
        if line.startswith(TEXT) and running:
            running[-1].text.append(line[len(TEXT) :])
        elif line.startswith(DATA) and running:
            if (field := line[len(DATA) :]) and " " not in field:
                running[-1].events.append(_payload(field))
        elif frame := _FRAME.fullmatch(line):
            if not _follow(stack, *frame.groups()):
                break
            if frame[2] is None:
                running.pop().returned = True
            else:
                running.append(Frame(frame[1], running[-1].program if running else None))
                frames.append(running[-1])
    return frames


def was_flooded_by(lines: Sequence[str], program: str) -> bool:
    """Whether one call of the program used up half of a log that was then cut.

    Whoever sends a transaction can fill its log, before the call or with many short calls.
    """
    stack: list[str] = []
    total = own = most = 0
    for line in takewhile(lambda line: line != TRUNCATED, lines):
        frame, size = _FRAME.fullmatch(line), len(line.encode(errors="replace"))
        if frame and not _follow(stack, *frame.groups()):
            return False
        total += size
        own = own + size * _answers_for(program, stack) if program in stack else 0
        most = max(most, own)
    if _answers_for(program, stack):
        most = max(most, own + _LOG_BYTES - total)  # The line that did not fit was dropped whole.
    return TRUNCATED in lines and most >= _LOG_BYTES / 2


def _answers_for(program: str, stack: list[str]) -> bool:
    """Whether the code that is running is the program, or one that it chose to call."""
    # Token-2022's transfer hooks run code of the mint's choosing, which is not the caller's doing.
    return stack[-1:] == [program] or (program in stack and TOKEN_2022 not in stack)


def _follow(stack: list[str], callee: str, depth: str | None) -> bool:
    """Enter or leave a call, and return whether that fits the calls so far."""
    if depth is None:
        return bool(stack) and stack.pop() == callee
    stack.append(callee)
    return int(depth) == len(stack)


@lru_cache(maxsize=256)
def _frame_of(line: str) -> tuple[str, str | None] | None:
    """The callee, and the depth if the line enters it. The same few lines come again and again."""
    return (frame[1], frame[2]) if (frame := _FRAME.fullmatch(line)) else None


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


class Invocation(Struct):
    program: str
    number: int
    """Among the transaction's calls of that program, from 0."""
    frame: Frame | None
    """None if the log does not reach it."""
    data: bytes | None = None
    """None if we hold only the log."""
    accounts: list[str] = []
    self_calls: list[bytes] = []
    """The data of each call that it made to its own program."""
    beside: Sequence[Call] = ()
    """The transaction's other top-level instructions, with any that made this call."""

    def exposed(self) -> list[str]:
        # A node that parsed an instruction for us has left out its accounts.
        if any(not (call.data or call.accounts) for call in self.beside):
            return self.accounts
        given = {account for call in self.beside for account in call.accounts}
        return [account for account in self.accounts if account in given]


def invocations(
    logs: Sequence[str], calls: Sequence[Call] | None, programs: Container[str]
) -> list[Invocation]:
    """In the order of execution. Without `calls`, those that the log shows.

    Raise MalformedTransactionError if an instruction's data is not base58.
    """
    frames: defaultdict[str, list[Frame]] = defaultdict(list)
    logged = []
    for frame in frames_of(logs):
        if frame.program in programs:
            logged.append(Invocation(frame.program, len(frames[frame.program]), frame))
            frames[frame.program].append(frame)
    if calls is None:
        return logged
    listed: defaultdict[str, list[Invocation]] = defaultdict(list)
    outermost: dict[str, Invocation] = {}
    found = []
    for call in (call for call in calls if call.program in programs):
        number, own = len(listed[call.program]), frames[call.program]
        seen = own[number] if number < len(own) else None
        invocation = Invocation(call.program, number, seen, data_of(call), call.accounts)
        invocation.beside = [other for other in calls if not other.inner and other is not call]
        caller = seen.caller if seen else call.caller
        if call.inner and caller == call.program and call.program in outermost:
            outermost[call.program].self_calls.append(invocation.data or b"")
        else:
            outermost[call.program] = invocation
        listed[call.program].append(invocation)
        found.append(invocation)
    # A node that left out inner instructions has shifted the rest, so none can be paired.
    return logged if any(len(listed[name]) < len(frames[name]) for name in frames) else found


def data_of(call: Call) -> bytes:
    try:
        return from_base58(call.data)
    except ValueError:
        raise MalformedTransactionError("an instruction's data is not base58") from None
