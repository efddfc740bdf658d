"""Thresholds, tolerances and the false-alarm budget."""

from fairwatch.setting_types import Section


class SignalSettings(Section):
    """The `[signals]` table."""
