"""Write an on-chain game in a package of your own. Public: see docs/games.md."""

from fairwatch.audit import values
from fairwatch.audit.game import Bound, EventSpec, FieldSpec, Game, GameRules, InputSpec, Term
from fairwatch.audit.lifecycle import check_commitment, check_single_close, split_rounds
from fairwatch.audit.model import UNPLACED, Context, Money, Play, Round, RoundKey
from fairwatch.audit.sheet import Sheet
from fairwatch.audit.values import say
from fairwatch.chain.inputs import Input, Request

__all__ = [
    "UNPLACED",
    "Bound",
    "Context",
    "EventSpec",
    "FieldSpec",
    "Game",
    "GameRules",
    "Input",
    "InputSpec",
    "Money",
    "Play",
    "Request",
    "Round",
    "RoundKey",
    "Sheet",
    "Term",
    "check_commitment",
    "check_single_close",
    "say",
    "split_rounds",
    "values",
]
