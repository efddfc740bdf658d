"""A game that an auditor describes in one TOML file. docs/games.md is the reference."""
