"""Where alerts go."""

from fairwatch.setting_types import Section


class AlertSettings(Section):
    """The `[alerts]` table."""
