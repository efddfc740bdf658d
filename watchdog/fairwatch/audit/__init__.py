"""Events to rounds to verdicts, findings and signals. Pure: no I/O and no clock. Private."""
