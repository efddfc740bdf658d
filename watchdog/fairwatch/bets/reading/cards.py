"""Put the cards on a Blackjack table back in the order in which they were dealt."""

from fairwatch.bets.model import HIDDEN_CARD
from fairwatch.bets.reading.fields import MAX_ITEMS, FieldError


def as_dealt(hands: list[list[str]], dealer: list[str], *, alternating: bool) -> tuple[str, ...]:
    """After a split the order is lost, and only the set of cards is right."""
    player = [card for hand in hands for card in hand]
    if not 2 <= len(player) <= MAX_ITEMS or not dealer:
        raise FieldError("the hands do not hold a deal")
    up, hole, *drawn = dealer if len(dealer) > 1 else [*dealer, HIDDEN_CARD]
    deal = (player[0], up, player[1], hole) if alternating else (*player[:2], up, hole)
    return (*deal, *player[2:], *drawn)
