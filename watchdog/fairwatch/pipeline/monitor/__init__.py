"""The monitor role: what needs more than one round, a second reading, or the clock."""
