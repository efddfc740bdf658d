"""Hold the money that a transaction moved against the payouts and refunds that it declares."""
