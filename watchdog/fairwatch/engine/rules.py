"""The settings that verdicts rest on, with a section for each installed game."""

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from pydantic import create_model

from fairwatch.casinos import installed_games
from fairwatch.ledger.rules import LedgerSettings, PaymentRule
from fairwatch.model.game import Game
from fairwatch.model.setting_types import Address, IgnoredEvent, Section
from fairwatch.signals.settings import SignalSettings

_GameName: TypeAlias = Literal[tuple(installed_games())]  # type: ignore[valid-type]
_SECTIONS: dict[str, Any] = {
    name: (game.rules_type, game.rules_type()) for name, game in installed_games().items()
}
if TYPE_CHECKING:
    _GameSections = Section
else:
    _GameSections = create_model("GameSections", __base__=Section, **_SECTIONS)


class Rules(_GameSections):
    """The terms that verdicts rest on, besides the IDL."""

    only_games: list[_GameName] = []
    """Event names are not unique across programs, so a profile names its games. Empty: all."""
    signals: SignalSettings = SignalSettings()
    ignored_events: list[IgnoredEvent] = []
    """Events that are known to be harmless, by name or by discriminator in hex."""
    text_events: bool = False
    """The program writes its events as text, as Anchor did before 0.23."""
    follow: Address | None = None
    """An account that every transaction of a round mentions. Default: the program."""
    description: list[dict[str, Any]] | dict[str, Any] | str | None = None
    """The tables of one game or of several. Loading the settings makes them of names and paths."""
    ledger: LedgerSettings = LedgerSettings()
    payments: dict[str, dict[str, PaymentRule]] = {}
    """By game and kind of event. Without a rule, a win is due to whoever paid the stake."""

    def section(self, game: str) -> Any:
        return getattr(self, game)

    @property
    def descriptions(self) -> list[Any]:
        given = self.description or []
        return given if isinstance(given, list) else [given]

    def games(self) -> list[Game]:
        chosen = self.only_games or (() if self.description else installed_games())
        games = [
            game(self.section(name)) for name, game in installed_games().items() if name in chosen
        ]
        if self.description:
            # Not at the top, so that other audits start no slower.
            from fairwatch.casinos.described.game import described

            games += map(described, self.descriptions)
        return games
