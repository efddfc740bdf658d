"""The on-chain games. A new one is listed here and nowhere else."""

from typing import Annotated

from pydantic import Field

from fairwatch.audit.crash import Crash, CrashRules
from fairwatch.audit.game import Game
from fairwatch.audit.mines import Mines, MinesRules
from fairwatch.audit.signals.settings import SignalSettings
from fairwatch.setting_types import Section


class Rules(Section):
    """The terms that verdicts rest on, besides the IDL."""

    mines: MinesRules = MinesRules()
    crash: CrashRules = CrashRules()
    signals: SignalSettings = SignalSettings()
    ignored_events: list[Annotated[str, Field(pattern="^([0-9a-fA-F]{2})+$")]] = []
    """Discriminators, in hex, of events outside the IDL that are known to close no round."""

    def games(self) -> list[Game]:
        return [Mines(self.mines), Crash(self.crash)]
