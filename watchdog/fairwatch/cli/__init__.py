"""Private. The `fairwatch` command.

Modules under `commands` import only Typer at the top, so that `--help` answers at once.
"""
