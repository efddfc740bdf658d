"""The settings, where they come from, and the casino that they describe. Private."""
