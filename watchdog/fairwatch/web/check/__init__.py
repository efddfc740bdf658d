"""`/check`: judge a visitor's off-chain bet or history, in a process of its own."""
