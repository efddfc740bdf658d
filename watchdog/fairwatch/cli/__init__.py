"""The `fairwatch` command: one module for each command, imported only when it is run. Private."""
