"""When a described game's rule is confirmed for good.

A total of scores confirms a rule early, and can fall again, as it must if the first matches were
luck. Once the rounds up to some slot put a rule beyond luck, nothing after that slot bears on it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from fairwatch.model.rounds import CONFIRMING_SCORE, IMPLIED_RULES, Round

# A wrong rule for a coin holds half of the time, and ever gets so far once in about 10,000.
_MATCH, _FAILURE, _ENOUGH = 2, -6, 30
# An exact payout needs a win as well as the right guess, so a wrong rule gives it less often.
_EXACT_MATCH = 3
# A wrong key, or a seed for each player, shows only once players come back.
_ENOUGH_IF_IMPLIED = 200
_KEPT_SLOTS = 512

Steps = defaultdict[str, Counter[int]]
"""By rule, and then by the slot of a close: how far its rounds move the rule."""


class RuleHistory(Struct):
    """A rule's evidence in chain order. A slot counts whole, since its order may be unknown."""

    confirmed_slot: int | None = None
    steps: dict[int, int] = {}
    """By slot, up to `confirmed_slot`."""
    summed_slot: int = -1
    summed: int = 0
    """With `summed_slot`: the total of the older steps, which confirmed nothing."""

    def is_moved_by(self, steps: Mapping[int, int]) -> bool:
        last = self.confirmed_slot
        return any(step and (last is None or slot <= last) for slot, step in steps.items())

    def after(self, rule: str, steps: Mapping[int, int]) -> "RuleHistory | None":
        """None if the answer rests on steps that were not kept."""
        merged, last = Counter(self.steps), self.confirmed_slot
        merged.update(
            {slot: e for slot, e in steps.items() if e and (last is None or slot <= last)}
        )
        slots, total, confirmed = sorted(merged), self.summed, None
        if slots and slots[0] <= self.summed_slot:
            return None
        for place, slot in enumerate(slots):
            total += merged[slot]
            if total >= (_ENOUGH_IF_IMPLIED if rule in IMPLIED_RULES else _ENOUGH):
                confirmed, slots = slot, slots[: place + 1]
                break
        if confirmed is None and last is not None:
            return None
        older = slots[:-_KEPT_SLOTS]
        return RuleHistory(
            confirmed,
            {slot: merged[slot] for slot in slots[-_KEPT_SLOTS:]},
            max(older, default=self.summed_slot),
            self.summed + sum(merged[slot] for slot in older),
        )


def steps_of(added: Iterable[Round], removed: Iterable[Round] = ()) -> Steps:
    steps: Steps = defaultdict(Counter)
    for sign, rounds in ((1, added), (-1, removed)):
        for round_ in rounds:
            for rule, score in (round_.scores or {}).items():
                match = _EXACT_MATCH if score >= CONFIRMING_SCORE else _MATCH
                # A seed is fresh or not from its start, whenever the round closes.
                slot = round_.slot if rule in IMPLIED_RULES else round_.close_slot or round_.slot
                steps[rule][slot] += sign * (match if score > 0 else _FAILURE)
    return steps


def histories_of(rounds: Iterable[Round]) -> dict[str, RuleHistory]:
    steps = steps_of(rounds).items()
    return {rule: RuleHistory().after(rule, own) or RuleHistory() for rule, own in steps}
