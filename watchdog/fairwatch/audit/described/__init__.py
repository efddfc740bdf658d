"""A game that an auditor describes in one TOML file. docs/describing-a-game.md is the reference."""
