"""The dashboard, the API and the metrics. Read-only: every total comes from the store. Private."""
