"""A real Solana validator on loopback, and a casino to watch on it."""
