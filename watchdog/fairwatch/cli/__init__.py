"""The `fairwatch` command. Private.

Modules under `commands` import only Typer at the top, so that `--help` answers at once.
"""
