"""Fuzz one parser with atheris: python -m tests.fuzz TARGET [libFuzzer's flags]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["fairwatch"]):
    from tests.fuzz.targets import TARGETS

target, seeds = TARGETS[sys.argv[1]]
with TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    limits = ["-timeout=10", "-rss_limit_mb=1024", "-artifact_prefix=.cache/"]
    atheris.Setup([sys.argv[0], corpus, *limits, *sys.argv[2:]], target)
    atheris.Fuzz()
