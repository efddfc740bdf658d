"""`fairwatch verify`, which prints a round step by step."""

import json
import os
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Argument, Exit, Option

from fairwatch.casinos import steps_of
from fairwatch.chain.keys import is_signature
from fairwatch.cli import options
from fairwatch.cli.options import CLEAN, FINDINGS, NOTHING_CHECKED
from fairwatch.cli.terminal import counting, paint, with_unit
from fairwatch.config import CASINOS, load_settings
from fairwatch.config.settings import DEFAULT_PROFILE, Settings
from fairwatch.errors import FairwatchError
from fairwatch.model.game import Game
from fairwatch.model.rounds import Money, Play, Round
from fairwatch.model.sheet import Check
from fairwatch.text import audit_texts
from fairwatch.text.plain import meaning_of, plain
from fairwatch.text.wording import Wording
from fairwatch.verify.evidence import MAX_EVIDENCE_BYTES, Evidence, parse_evidence
from fairwatch.verify.rederivation import Alternative, Rederivation
from fairwatch.verify.verification import Verification, verify_evidence

_MAX_VALUE_LENGTH = 200
_MAX_ALTERNATIVES = 16
_MARKS = {
    "passed": ("good", "ok"),
    "failed": ("critical", "FAILED"),
    "not_run": ("info", "not run"),
    "confirmed": ("good", "confirmed"),
    "differs": ("critical", "DIFFERS"),
    "unavailable": ("info", "unavailable"),
}
_RELEVANCE = {
    "same_commitment": "has the same commitment",
    "neighbour": "is a neighbour",
    "confirms_rules": "shows that the rules hold elsewhere",
}
Lines = Iterator[str]


def verify(
    *,
    subject: Annotated[
        str,
        Argument(
            metavar="SIGNATURE|EVIDENCE_FILE",
            help="Any of the round's transactions, or its evidence; - reads standard input.",
        ),
    ],
    casino_flags: options.CasinoFlags,
    as_json: options.Json = False,
    node: options.NodeFlags,
    max_transactions: Annotated[
        int,
        Option(
            "--max-transactions",
            metavar="N",
            min=1,
            max=10_000,
            help="Read at most this many in search of the round. Default: 400.",
        ),
    ] = 400,
) -> None:
    """Explain one round step by step.

    An evidence file needs nothing else; --rpc also confirms its transactions on the chain.
    A signature, or an explorer's link to one, needs --rpc. With no IDL or configuration, the
    casino is found as `init` finds it.
    """
    settings = load_settings(**vars(casino_flags), **vars(node))
    if is_signature(subject.strip()) or (subject.startswith("http") and "/tx/" in subject):
        configured = _is_configured(settings, casino_flags.config)
        verification = _verify_signature(subject, settings, max_transactions, configured)
    else:
        verification = verify_file(
            subject,
            settings,
            own_terms=casino_flags.config is not None or bool(casino_flags.description),
            own_layouts=casino_flags.config is not None or casino_flags.idl is not None,
            on_chain=bool(node.rpc),
        )
    print_verification(verification, as_json=as_json)
    raise Exit(exit_status(verification))


def verify_file(
    name: str, settings: Settings, *, own_terms: bool, own_layouts: bool, on_chain: bool
) -> Verification:
    evidence = _read_evidence(name)
    verification, casino = verify_evidence(
        evidence, settings, own_terms=own_terms, own_layouts=own_layouts
    )
    if on_chain:
        from fairwatch.cli.node import ask_node
        from fairwatch.verify.on_chain import confirm_events

        events = [event.to_event() for event in evidence.all_events()]
        verification.confirmations = ask_node(
            settings, lambda rpc: confirm_events(rpc, casino, events)
        )
    return verification


def _verify_signature(text: str, settings: Settings, most: int, configured: bool) -> Verification:
    from fairwatch.cli.node import ask_node
    from fairwatch.init.sampling import parse_reference
    from fairwatch.init.verify_setup import verify_signature

    reference = parse_reference(text)
    if not settings.rpc:
        raise FairwatchError("A signature must be looked up on a node. Give one with --rpc URL.")
    return ask_node(
        settings,
        lambda rpc: verify_signature(
            rpc, reference, settings, most, counting, configured=configured
        ),
    )


def _is_configured(settings: Settings, config: Path | None) -> bool:
    """Whether the layouts are the user's own, or a profile that the user chose needs no more."""
    return (
        bool(config or os.environ.get("FAIRWATCH_CONFIG") or settings.upgrades)
        or settings.description is not None
        or settings.idl is None
        or not settings.idl.is_relative_to(CASINOS)
        or (settings.program is not None and settings.profile != DEFAULT_PROFILE)
    )


def _read_evidence(name: str) -> Evidence:
    if name == "-":
        return parse_evidence(sys.stdin.buffer.read(MAX_EVIDENCE_BYTES + 1), "The input")
    try:
        with Path(name).open("rb") as file:
            return parse_evidence(file.read(MAX_EVIDENCE_BYTES + 1), name)
    except OSError as error:
        # The argument is not repeated if it may be an RPC URL, which holds a key.
        shown = "The argument" if "://" in name else repr(name[:120])
        raise FairwatchError(
            f"{shown} is neither a signature (64 bytes in base58) nor a file that can be read: "
            f"{error.strerror}. Give one of a round's signatures, or its evidence file."
        ) from None


def exit_status(verification: Verification) -> int:
    if verification.discredited or any(rederived.findings for rederived in verification.rounds):
        return FINDINGS
    held = verification.rounds and all(
        r.round.verdict in ("verified", "void") for r in verification.rounds
    )
    return CLEAN if held and not verification.any_transaction("unavailable") else NOTHING_CHECKED


def print_verification(verification: Verification, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_to_json(verification), indent=2))
        return
    for rederived in verification.rounds:
        english = Wording("en").knowing(verification.tokens).about(rederived.round.game)
        print(*_round(verification, rederived, english), sep="\n", end="\n\n")
    print(*_conclusion(verification), sep="\n")


def _to_json(verification: Verification) -> dict[str, Any]:
    rounds = [rederived.to_json() for rederived in verification.rounds]
    return {
        "program": verification.program,
        **(rounds[0] if rounds else {"verdict": None, "findings": []}),
        "other_rounds": rounds[1:],
        "claimed_verdict": verification.evidence.verdict if verification.evidence else None,
        "evidence_discredited": verification.discredited,
        "evidence_faults": verification.faults,
        "on_chain": msgspec.to_builtins(verification.confirmations),
        "notes": verification.notes,
    }


def _round(verification: Verification, rederived: Rederivation, english: Wording) -> Lines:
    round_ = rederived.round
    yield f"{round_.game} round {round_.id}"
    yield f"program {verification.programs.get(round_.game, verification.program)}"
    steps = {
        f"The events, read with the layouts from {verification.layouts_from}": _events(rederived),
        f"The terms, from {verification.terms_from}": _terms(rederived),
        "Other rounds that bear on this one": _related(verification),
        "The result, as declared": _result(rederived.game, round_, english),
        "The checks": (line for check in rederived.checks for line in _check(check, english)),
        f"Other slots, by the hashes in {verification.hashes_from}": _alternatives(rederived),
        "The transactions, on the chain": _confirmations(verification),
    }
    numbers = count(1)
    for title, step in steps.items():
        if lines := [*step]:
            yield f"\n{next(numbers)}. {title}"
            yield from (f"   {line}".rstrip() for line in lines)


def _events(rederived: Rederivation) -> Lines:
    for named in rederived.events:
        yield f"{_plain(named.name)}, slot {named.event.slot}"
        yield f"  in {named.event.signature}"
        yield from (f"  {line}" for line in _table(named.fields))


def _terms(rederived: Rederivation) -> Lines:
    terms = {name: value for name, value in rederived.terms.items() if value not in (None, {})}
    yield from _table(terms)
    if terms:
        yield "A term that an event carries takes precedence."


def _related(verification: Verification) -> Lines:
    for related in verification.evidence.related if verification.evidence else ():
        yield f"{related.game} round {related.round} {_RELEVANCE[related.why]}"


def _result(game: Game, round_: Round, english: Wording) -> Lines:
    play, money = round_.play or Play(), round_.money or Money()
    if play.voided_by:
        by = {"operator": " by the operator", "timeout": " after its time-out", "unknown": ""}
        yield f"Cancelled{by[play.voided_by]}."
    yield from game.text_picture(play, paint)
    amounts = [
        play.multiplier_bps is not None and f"multiplier {_times(play.multiplier_bps)}",
        money.stake is not None and f"stake {english.amount(money.stake, money.token)}",
        money.payout is not None and f"payout {english.amount(money.payout, money.token)}",
    ]
    if any(amounts):
        yield "; ".join(amount for amount in amounts if amount)
    if money.stake is not None and not money.token and game.name in english.tokens.assumed:
        yield "No event names the token, so it is assumed."


def _check(check: Check, english: Wording) -> Lines:
    facts = check.facts()
    expected, observed = with_unit(facts.expected, english), with_unit(facts.observed, english)
    failed = check.status == "failed"
    question = audit_texts("en").get(f"question.{check.name}", check.name)
    yield f"{_mark(check.status, 8)}{question}" + (f" ({check.name})" if failed else "")
    if expected != observed:
        yield f"{'':8}  expected {expected}"
        yield f"{'':8}  observed {observed}"
    elif expected:
        yield f"{'':8}  {expected}"
    if facts.detail:
        yield f"{'':8}  {english.value(facts.detail)}"


def _alternatives(rederived: Rederivation) -> Lines:
    every = rederived.alternatives
    if len(every) > _MAX_ALTERNATIVES:
        yield f"{len(every) - _MAX_ALTERNATIVES} earlier slots are left out; --json lists them."
    shown = every[-_MAX_ALTERNATIVES:]
    width = max(map(len, map(_outcome, shown)), default=0)
    for alternative in shown:
        role = "the start" if alternative.actual else "passed over" * alternative.passed_over
        yield f"slot {alternative.slot}  {_outcome(alternative):<{width}}  {role}"


def _outcome(alternative: Alternative) -> str:
    play = alternative.play
    if play.steps and (steps := steps_of(alternative.game)):
        return steps.in_words(play.steps)
    if play.multiplier_bps is not None:
        return _times(play.multiplier_bps)
    return "" if play.draw is None else f"a draw of {play.draw:.4f}"


def _confirmations(verification: Verification) -> Lines:
    for confirmation in verification.confirmations or ():
        yield f"{_mark(confirmation.status, 12)}{confirmation.signature}"
        if confirmation.detail:
            yield f"{'':12}  {confirmation.detail}"


def _conclusion(verification: Verification) -> Lines:
    yield from verification.notes
    yield from verification.faults
    evidence = verification.evidence
    for rederived in verification.rounds:
        verdict = rederived.round.verdict
        if evidence and evidence.verdict not in (None, verdict):
            yield f"The file claims {evidence.verdict}, but its events give {verdict}."
        about = f" of round {rederived.round.id}" if len(verification.rounds) > 1 else ""
        yield f"Verdict{about}: {_verdict(rederived)}"
    if verification.discredited:
        yield paint("critical", "This evidence was altered, so it proves nothing about the casino.")
    elif not verification.rounds:
        yield "Nothing was checked."
    elif verification.any_transaction("unavailable"):
        yield paint("warning", "Not confirmed: the node did not give every transaction.")
    elif verification.confirmations:
        yield "Every transaction in the file is on the chain as stated."
        yield "Layouts and terms are not on the chain: check them, or give your own --config."
    elif evidence:
        yield "The events were taken from the file. Add --rpc URL to confirm them on the chain."


def _verdict(rederived: Rederivation) -> str:
    verdict = rederived.round.verdict
    broken = (
        plain(meaning_of(finding))
        for finding in rederived.findings
        if finding.severity == "critical"
    )
    tone, reason = {
        "verified": ("good", "Every check that could run has held."),
        "mismatch": ("critical", " ".join(broken)),
        "void": ("info", "The round was cancelled, and nothing else is wrong."),
        "open": ("info", "No close of the round was seen."),
        "unverifiable": ("warning", plain(rederived.missing) or ""),
    }[verdict]
    return f"{paint(tone, verdict)}. {reason}".rstrip()


def _mark(status: str, width: int) -> str:
    tone, word = _MARKS[status]
    return paint(tone, word) + " " * (width - len(word))


def _table(values: dict[str, Any]) -> Lines:
    width = max((len(_plain(name)) for name in values), default=0)
    for name, value in values.items():
        yield f"{_plain(name):<{width}}  {_plain(value)}"


def _plain(value: object) -> str:
    """Players and files write some of this text, and it must not drive the terminal."""
    text = value if isinstance(value, str) else json.dumps(value)
    text = text if text.isascii() and text.isprintable() else json.dumps(text)
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "..."


def _times(bps: float) -> str:
    return f"{bps / 10_000:,.4f}x"
