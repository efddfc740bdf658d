"""Tell which of the events that no game reads are no part of a game, and may be ignored."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairwatch.chain.borsh import UndecodableError
from fairwatch.chain.events import Event
from fairwatch.chain.keys import from_base58
from fairwatch.engine.casino import Casino
from fairwatch.init.inference.layout import FEWEST_OF_A_KIND, KEY, QUORUM, Spot
from fairwatch.init.proposal import Proposal
from fairwatch.model.rounds import Round

_DISCRIMINATOR_BYTES = 8
_FEWEST_ANONYMOUS = 10
_MAX_REPORTED = 5
# How many games a player may have played since one that times out within the sample.
_GAMES_SINCE = 200
_CLOSING_WORDS = re.compile("cancel|refund|void|expir|timed?out|settle", re.IGNORECASE)


def add_ignored_events(proposal: Proposal, events: Sequence[Event]) -> None:
    ignored = [*proposal.profile.rules.ignored_events]
    casino, sample = proposal.casino(), _Sample(proposal.trial(events).rounds)
    doubtful = []
    for discriminator, kind in sorted(_unread(casino, events), key=lambda pair: -len(pair[1])):
        layout = proposal.idl.match(discriminator)
        known = proposal.profile.name_of(discriminator)
        label = f"{layout.name if layout else known or discriminator.hex()} ({len(kind)} seen)"
        if known == "DiceBetSettled":
            proposal.warnings.append(
                f"Dice is not audited: {label} has no known layout. Its bets count as activity "
                f'that could not be judged, unless you add "{discriminator.hex()}" to '
                "ignored_events."
            )
        elif (
            known
            or proposal.mines_unread
            or (layout is None and len(discriminator) < _DISCRIMINATOR_BYTES)
            or (layout and (casino.looks_like_play(layout) or _CLOSING_WORDS.search(layout.name)))
            or sample.may_be_play(kind)
            or not sample.closes_nothing(kind)
        ):
            doubtful.append(label)
        else:
            proposal.established.append(f"The event {label} closes no round, so it is ignored.")
            ignored.append(discriminator.hex())
            proposal.rules["ignored_events"] = ignored
    if doubtful:
        more = f" and {len(doubtful) - _MAX_REPORTED} more" if doubtful[_MAX_REPORTED:] else ""
        proposal.warnings.append(
            "These events may be part of a game, and will be reported as not audited: "
            f"{', '.join(doubtful[:_MAX_REPORTED])}{more}. Add one to ignored_events only if you "
            "know that it is harmless."
        )


def _unread(casino: Casino, events: Sequence[Event]) -> Iterator[tuple[bytes, list[Event]]]:
    """By discriminator, those that belong to no audited game and are not ignored already."""
    kinds: defaultdict[bytes, list[Event]] = defaultdict(list)
    for event in events:
        try:
            if not casino.is_game_event(event.payload) and (layout := casino.unaudited(event)):
                kinds[layout.discriminator].append(event)
        except UndecodableError:
            kinds[event.payload[:_DISCRIMINATOR_BYTES]].append(event)
    yield from kinds.items()


class _Sample:
    def __init__(self, rounds: Sequence[Round]) -> None:
        self._rounds = rounds
        self._hashes = {value for each in rounds for value in (each.commitment, each.slot_hash)}
        self._by_player: dict[bytes, list[Round]] = {}
        for round_ in sorted((each for each in rounds if each.player), key=lambda each: each.slot):
            self._by_player.setdefault(from_base58(round_.player), []).append(round_)

    def may_be_play(self, events: Sequence[Event]) -> bool:
        """They carry seeds or hashes, or name games whose close we have not read."""
        payloads = [event.payload for event in events]
        return (
            any(window in self._hashes for payload in payloads for window in _windows(payload))
            or _hold_random_bytes([*map(self._without_players, payloads)])
            or any(map(self._names_open_round, events))
            or self._name_earlier_games(payloads)
        )

    def closes_nothing(self, events: Sequence[Event]) -> bool:
        """An event that closed rounds would leave as many of them open in our audit."""
        if theirs := [rounds for event in events if (rounds := self._rounds_before(event))]:
            harmless = sum(all(round_.verdict != "open" for round_ in rounds) for rounds in theirs)
            if harmless >= max(FEWEST_OF_A_KIND, QUORUM * len(theirs)):
                return True
        unclosed = sum(round_.verdict == "open" for round_ in self._rounds)
        seen = len(events)
        return seen >= _FEWEST_ANONYMOUS and unclosed <= (1 - QUORUM) * seen < len(self._rounds)

    def _players(self, payload: bytes) -> set[bytes]:
        return self._by_player.keys() & _windows(payload)

    def _without_players(self, payload: bytes) -> bytes:
        for player in self._players(payload):
            payload = payload.replace(player, bytes(KEY))
        return payload

    def _rounds_before(self, event: Event) -> list[Round]:
        """Of the players that it names."""
        rounds = (round_ for key in self._players(event.payload) for round_ in self._by_player[key])
        return [round_ for round_ in rounds if round_.slot <= event.slot]

    def _names_open_round(self, event: Event) -> bool:
        return any(
            each.verdict == "open" and (each.counter % 2**32).to_bytes(4, "little") in event.payload
            for each in self._rounds_before(event)
        )

    def _name_earlier_games(self, payloads: Sequence[bytes]) -> bool:
        """Whether one place holds nonces from just before their players' first in the sample."""
        named = [
            (self._without_players(payload), self._by_player[player][0].counter)
            for payload in payloads
            for player in self._players(payload)
        ]
        for offset in range(_DISCRIMINATOR_BYTES, min(map(len, payloads)) - 3):
            nonces = [(Spot(offset, 4).read(row), first) for row, first in named]
            earlier = [nonce for nonce, first in nonces if 0 < first - nonce <= _GAMES_SINCE]
            # A constant is a version, and what follows a byte that varies is the top of an amount.
            begins_here = len({row[offset - 1] for row, _ in named}) <= 2
            if 2 * len(earlier) > len(named) and len(set(earlier)) > 1 and begins_here:
                return True
        return False


def _windows(payload: bytes) -> set[bytes]:
    return {payload[offset : offset + KEY] for offset in range(len(payload) - KEY + 1)}


def _hold_random_bytes(payloads: Sequence[bytes]) -> bool:
    """Whether 32 bytes in a row all vary, as no numbers do, and seldom repeat, as keys do."""
    run = 0
    for end, column in enumerate(zip(*payloads, strict=False), 1):
        run = run + 1 if len(set(column)) > 1 else 0
        if run >= KEY and len({row[end - KEY : end] for row in payloads}) >= QUORUM * len(payloads):
            return True
    return False
