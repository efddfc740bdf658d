"""Which token a game's amounts are in, and how to write them. No verdict rests on this."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from fairwatch.errors import FairwatchError
from fairwatch.ledger.rules import SOL, TokenName, mint_of
from fairwatch.model.rounds import WRAPPED_SOL
from fairwatch.model.setting_types import Address, Section

if TYPE_CHECKING:
    from fairwatch.engine.casino import Casino

# An amount has at most 20 digits, so any more would only be zeros.
MOST_DECIMALS = 20


class Token(Section):
    symbol: Annotated[str, Field(pattern=r"^[\w$][\w$.…-]{0,11}$")]
    decimals: Annotated[int, Field(ge=0, le=MOST_DECIMALS)]


class TokenSettings(Section):
    """The `[tokens]` table."""

    staked: dict[str, TokenName] = {}
    """By game: the token of the rounds whose events name none."""
    assumed: dict[str, TokenName] = {}
    """The same, as a profile guesses it."""
    mints: dict[Address, Token] = {}

    def refuse_other_games(self, games: Collection[str]) -> None:
        if others := sorted(self.staked.keys() - games):
            raise FairwatchError(
                f"tokens.staked names {others[0]!a}, which is no game of this casino. "
                f"Its games are: {', '.join(games)}."
            )


_WELL_KNOWN = {
    WRAPPED_SOL: Token(symbol=SOL, decimals=9),
    "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v": Token(symbol="USDC", decimals=6),
    "Es9vMFrzaCERmJfrF4H2FYD4KCoNkY11McCe8BenwNYB": Token(symbol="USDT", decimals=6),
}


class Tokens:
    def __init__(self, mints: Mapping[str, Token] | None = None) -> None:
        self.named = {**_WELL_KNOWN, **(mints or {})}
        self.learned: Mapping[str, int | None] = {}
        """Decimals by mint, as read from the chain. None while they are not known."""
        self.staked: dict[str, str] = {}
        """By game, the mint of the rounds that name none."""
        self.assumed: list[str] = []
        """The games for which that is only a guess."""

    @classmethod
    def of(cls, casino: "Casino", settings: TokenSettings) -> "Tokens":
        """The auditor's word counts first, then the money that moves, and a guess last."""
        tokens = cls(settings.mints)
        tokens.learned = casino.reader.decimals
        for name, game in casino.games.items():
            rules = casino.rules.payments.get(name, {}).values()
            paid_in = {mint_of(each) for rule in rules for each in rule.tokens}
            if given := game.main_token or settings.staked.get(name):
                tokens.staked[name] = mint_of(given)
            elif len(paid_in) == 1:
                tokens.staked[name] = paid_in.pop()
            elif not paid_in and name in settings.assumed:
                tokens.staked[name] = mint_of(settings.assumed[name])
                tokens.assumed.append(name)
        return tokens

    def get(self, mint: str | None) -> Token | None:
        """A mint holds no name, and a name that its maker chose could pose as another's."""
        if mint is None or mint in self.named:
            return self.named.get(mint or "")
        decimals = self.learned.get(mint)
        if decimals is None or decimals > MOST_DECIMALS:
            return None
        return Token(symbol=f"{mint[:4]}…{mint[-4:]}", decimals=decimals)
