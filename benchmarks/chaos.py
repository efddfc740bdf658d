"""The full chaos run: a bad node and twenty kills must end exactly as an offline audit does."""

import argparse
import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.chaos import essentials, run_chaos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transactions", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options, began = vars(parser.parse_args()), time.monotonic()
    with TemporaryDirectory() as folder:
        db = f"sqlite:///{folder}/chaos.db"
        live, offline = asyncio.run(run_chaos(Path(folder), db, patience=900, **options))
    same = essentials(live) == essentials(offline)
    for name, report in (("service", live), ("offline", offline)):
        print(f"{name}: {report['rounds']}, {len(report['findings'])} findings")
    print(f"{'identical' if same else 'DIFFERENT'} after {time.monotonic() - began:.0f} s")
    raise SystemExit(not same)


if __name__ == "__main__":
    main()
