"""One round: what is drawn, and what the visitor's browser is given to check for itself."""

import json
from collections.abc import Iterable
from typing import Any

from msgspec.structs import asdict

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.engine.casino import Casino
from fairwatch.ledger.payments import is_payment
from fairwatch.model.findings import CRITICAL_CHECKS, SEVERITY_OF
from fairwatch.model.game import Bound
from fairwatch.model.rounds import Money, money_from_floats
from fairwatch.model.values import exact_json
from fairwatch.store.database import Session
from fairwatch.store.signals import start_sample
from fairwatch.text.language import Language
from fairwatch.verify.stored import (
    NEIGHBOURING_SLOTS,
    Explanation,
    evidence_file_name,
    find_round,
    gather_evidence,
)
from fairwatch.web.pages.assets import ASSETS
from fairwatch.web.pages.lists import warnings_on

_STATUS_ORDER = ("failed", "not_run", "passed")
# Seven earlier slots, the start's own, and those after it.
_SLOTS_SHOWN = 8 + NEIGHBOURING_SLOTS


def round_facts(
    session: Session, explanation: Explanation, casino: Casino, t: Language
) -> dict[str, Any]:
    round_ = explanation.round
    checks = sorted(explanation.checks, key=lambda each: _STATUS_ORDER.index(each.status))
    sample = start_sample(session, round_.game, round_.id)
    events = _bound(casino, (each.event for each in explanation.events))
    money = round_.money or money_from_floats(round_.play)
    inputs = None
    if events and round_.close_slot is not None:
        inputs = json.dumps(_browser_inputs(session, casino, explanation, events))
    stylesheet, script = (f"games/{round_.game}/picture.{kind}" for kind in ("css", "js"))
    return {
        "explanation": explanation,
        "round": round_,
        "game": casino.games[round_.game],
        "events": events,
        "stylesheet": stylesheet if stylesheet in ASSETS else None,
        "script": script if script in ASSETS else None,
        "checks": checks,
        "delay": sample.delay if sample and sample.delay is not None else round_.start_delay,
        "alternatives": explanation.alternatives[-_SLOTS_SHOWN:],
        "inputs": inputs,
        "words": json.dumps(_browser_words(t.about(round_.game), casino, explanation, money)),
        "money": money,
        "warnings": warnings_on(session, casino, [round_])[round_.game, round_.id],
        "evidence_file": evidence_file_name(round_.game, round_.id),
    }


def _browser_words(
    t: Language, casino: Casino, explanation: Explanation, money: Money
) -> dict[str, Any]:
    """What the browser needs to word its own results, and all that our audit checks."""
    ours = [each.name for each in explanation.checks if each.name in CRITICAL_CHECKS]
    prefixes = ("step.", "unit.", f"{casino.games[explanation.round.game].scripts}.step.")
    token = t.token(money.token)
    return {
        "names": {name: t.name("check", name) for name in SEVERITY_OF},
        "audited": ours,
        "texts": {key: text for key, text in t.texts.items() if key.startswith(prefixes)},
        "token": token and token.model_dump(),
    }


def _browser_inputs(
    session: Session, casino: Casino, explanation: Explanation, events: list[Bound]
) -> Any:
    """The terms, and the events of the round and of those that its evidence file holds."""
    round_ = explanation.round
    stored = find_round(session, casino, round_.game, round_.id)
    game = casino.games[round_.game]
    if stored is None or round_.doubted or f"games/{game.scripts}/judge.js" not in ASSETS:
        return None
    related = gather_evidence(session, casino, stored).related if stored.round.link else []
    others = {
        each.round: _for_browser(_bound(casino, (event.to_event() for event in each.events)))
        for each in related
        if each.game == round_.game
    }
    previous = session.history.before(round_, 1) if others else ()
    failed = {each.name for each in explanation.checks if each.status == "failed"}
    inputs = {
        "game": game.scripts,
        "rules": game.rules.model_dump(exclude={"events"}),
        "own": game.for_browser(events, explanation.context),
        "events": _for_browser(events),
        "previous": next((others.get(each.id) for each in previous), None),
        "others": [*others.values()],
        "note": explanation.context.note,
        "verdict": round_.verdict,
        "alleged": [check for check in CRITICAL_CHECKS if check in failed],
    }
    return exact_json(inputs)


def _bound(casino: Casino, events: Iterable[Event]) -> list[Bound]:
    try:
        return [*filter(None, (casino.bind(each) for each in events if not is_payment(each)))]
    except UndecodableError:
        return []


def _for_browser(events: list[Bound]) -> list[dict[str, Any]]:
    return [{**asdict(each.data), "kind": each.kind, "slot": each.event.slot} for each in events]
