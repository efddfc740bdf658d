"""How the dashboard and the API are served."""

from fairwatch.setting_types import Section


class WebSettings(Section):
    """The `[web]` table."""
