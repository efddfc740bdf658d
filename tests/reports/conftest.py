from tests.alerts.conftest import sqlite_database
from tests.service.conftest import archive, node

__all__ = ["archive", "node", "sqlite_database"]
