"""The bus and the roles that run on it. Private.

One error policy holds throughout: what is remote or may recover (a node, the database, a broker)
is retried and shows in logs, metrics and readiness; anything else ends the process.
"""
