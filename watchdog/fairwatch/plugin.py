"""Write an on-chain game in a package of your own. Public: see docs/games.md."""

from fairwatch.chain.inputs import Input, Request
from fairwatch.model import values
from fairwatch.model.game import Bound, EventSpec, FieldSpec, Game, GameRules, InputSpec, Term
from fairwatch.model.lifecycle import check_commitment, check_single_close, split_rounds
from fairwatch.model.rounds import UNPLACED, Context, Money, Play, Round, RoundKey
from fairwatch.model.sheet import Sheet
from fairwatch.model.values import say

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
