"""Turn events into rounds and findings, a batch at a time. Files and the service share it."""
