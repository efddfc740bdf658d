"""A simulated casino behind a loopback Solana node, for the demo, tests and benchmarks. Private."""
