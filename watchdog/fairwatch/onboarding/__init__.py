"""From one of a casino's transactions to a configuration that audits it. Private."""
