"""Find the servers that `make services` started, or those that a variable names."""

import json
import os
import socket

import pytest

from tests.support.data import ROOT

RECORD = ROOT / ".cache" / "services.json"


def address_of(name, variable):
    if address := os.environ.get(variable):
        return address
    try:
        entry = json.loads(RECORD.read_text())[name]
        socket.create_connection(("127.0.0.1", entry["port"])).close()
    except (OSError, KeyError):
        pytest.skip(f"needs {name}: run `make services`, or set {variable}")
    return entry["address"]
