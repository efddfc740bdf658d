"""Sequential tests for the cheats that the chain accepts. Private."""
