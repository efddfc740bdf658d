"""How to reach the brokers, and which topics to use."""

from fairwatch.setting_types import Section


class BrokerSettings(Section):
    """The `[broker]` table."""
