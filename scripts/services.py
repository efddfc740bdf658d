"""Start or stop Kafka and PostgreSQL on loopback. The tests find them in .cache/services.json."""

import argparse
import json
import sys
from pathlib import Path

from servers import CACHE, Kafka, Postgres, Server, ServerError

RECORD = CACHE / "services.json"
KINDS = {kind.name: kind for kind in (Postgres, Kafka)}


def recorded() -> dict[str, Server]:
    entries = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    return {name: KINDS[name](Path(each["folder"]), each["port"]) for name, each in entries.items()}


def record(servers: dict[str, Server]) -> None:
    entries = {
        name: {"address": each.address, "folder": str(each.folder), "port": each.port}
        for name, each in servers.items()
    }
    CACHE.mkdir(exist_ok=True)
    RECORD.write_text(json.dumps(entries, indent=2) + "\n")


def start(name: str) -> None:
    servers = recorded()
    if name not in servers or not servers[name].pid:
        stop(name)
        servers[name] = KINDS[name]()
        # Recorded first, so that `stop` also clears away one that fails to start.
        record(servers)
        servers[name].start(detached=True)
    print(f"{name:<11} {servers[name].address}", flush=True)


def stop(name: str) -> None:
    servers = recorded()
    if name in servers:
        servers.pop(name).remove()
        record(servers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["start", "stop"], help="stop also deletes their data")
    parser.add_argument("--only", choices=KINDS, help="leave the other one alone")
    arguments = parser.parse_args()
    try:
        for name in [arguments.only] if arguments.only else KINDS:
            (start if arguments.action == "start" else stop)(name)
    except ServerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
