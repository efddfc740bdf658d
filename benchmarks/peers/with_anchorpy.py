"""Decode a JSON Lines file with anchorpy, in its own environment. Prints events and CPU seconds."""

import json
import sys
import time
from pathlib import Path

from anchorpy import Coder, EventParser, Idl
from solders.pubkey import Pubkey

current = json.loads(Path(sys.argv[1]).read_text().replace('"pubkey"', '"publicKey"'))
# anchorpy reads only the legacy format.
events = [
    {"name": each["name"], "fields": [field | {"index": False} for field in each["type"]["fields"]]}
    for each in current["types"]
]
legacy = {"version": "0.1.0", "name": "casino", "instructions": [], "events": events}
parser = EventParser(
    Pubkey.from_string(current["address"]), Coder(Idl.from_json(json.dumps(legacy)))
)
began, decoded = time.process_time(), []
with Path(sys.argv[2]).open() as file:
    for line in file:
        meta = json.loads(line)["meta"]
        if meta["err"] is None:
            parser.parse_logs(meta["logMessages"], lambda event: decoded.append(event.name))
print(len(decoded), time.process_time() - began)
