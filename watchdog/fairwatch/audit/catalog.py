"""The on-chain games. A new one is listed here."""

from typing import Annotated, Literal

from pydantic import Field

from fairwatch.audit.crash import Crash, CrashRules
from fairwatch.audit.dice import Dice, DiceRules
from fairwatch.audit.gamba import Gamba
from fairwatch.audit.game import Game, GameRules
from fairwatch.audit.mines import Mines, MinesRules
from fairwatch.audit.signals.settings import SignalSettings
from fairwatch.setting_types import Section


class Rules(Section):
    """The terms that verdicts rest on, besides the IDL."""

    mines: MinesRules = MinesRules()
    crash: CrashRules = CrashRules()
    dice: DiceRules = DiceRules()
    gamba: GameRules = GameRules()
    only_games: list[Literal["mines", "crash", "dice", "gamba"]] = []
    """Event names are not unique across programs, so a profile names its games. Empty: all."""
    signals: SignalSettings = SignalSettings()
    ignored_events: list[Annotated[str, Field(pattern="^([0-9a-fA-F]{2})+$")]] = []
    """Discriminators, in hex, of events outside the IDL that are known to close no round."""

    def games(self) -> list[Game]:
        games: list[Game] = [
            Mines(self.mines),
            Crash(self.crash),
            Dice(self.dice),
            Gamba(self.gamba),
        ]
        return [game for game in games if not self.only_games or game.name in self.only_games]
