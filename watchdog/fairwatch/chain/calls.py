"""Each call of a program, with what it was given and what it logged."""

from collections import defaultdict
from collections.abc import Container, Sequence

from msgspec import Struct

from fairwatch.chain.keys import from_base58
from fairwatch.chain.logs import Frame, frames_of
from fairwatch.chain.transaction import Call, MalformedTransactionError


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
        if any(not (each.data or each.accounts) for each in self.beside):
            return self.accounts
        given = {account for each in self.beside for account in each.accounts}
        return [each for each in self.accounts if each in given]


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
    for call in (each for each in calls if each.program in programs):
        number, own = len(listed[call.program]), frames[call.program]
        seen = own[number] if number < len(own) else None
        invocation = Invocation(call.program, number, seen, data_of(call), call.accounts)
        invocation.beside = [each for each in calls if not each.inner and each is not call]
        caller = seen.caller if seen else call.caller
        if call.inner and caller == call.program and call.program in outermost:
            outermost[call.program].self_calls.append(invocation.data or b"")
        else:
            outermost[call.program] = invocation
        listed[call.program].append(invocation)
        found.append(invocation)
    # A node that left out inner instructions has shifted the rest, so none can be paired.
    return logged if any(len(listed[each]) < len(frames[each]) for each in frames) else found


def data_of(call: Call) -> bytes:
    try:
        return from_base58(call.data)
    except ValueError:
        raise MalformedTransactionError("an instruction's data is not base58") from None
