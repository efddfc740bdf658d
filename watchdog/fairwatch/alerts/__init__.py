"""Private. Deliver what the outbox holds, at least once."""
