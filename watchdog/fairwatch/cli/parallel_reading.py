"""Read transaction files into an audit, on several cores when there is enough to share out."""

import gc
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, chain, groupby
from pathlib import Path

from msgspec.structs import replace

from fairwatch.audit.casino import Casino
from fairwatch.audit.pile import Pile
from fairwatch.chain.files import Part, Unreadable, divide, read_file
from fairwatch.cli.terminal import MAX_LISTED_PROBLEMS, Problems
from fairwatch.errors import FairwatchError

# Below this, starting the workers costs about as much as they save.
_WORTH_SPREADING_BYTES = 64 * 2**20
_PART_BYTES = 24 * 2**20
_PROGRESS_RECORDS = 4096


def read_into(
    pile: Pile,
    paths: list[Path],
    jobs: int | None,
    problems: Problems,
    progress: Callable[[int], None],
) -> None:
    jobs = jobs or _usable_cores()
    # A worker could not open a pipe of ours.
    sizes = [path.stat().st_size if path.is_file() else None for path in paths]
    if jobs > 1 and None not in sizes and sum(filter(None, sizes)) >= _WORTH_SPREADING_BYTES:
        _read_in_workers(pile, paths, jobs, problems, progress)
        return
    files = (read_file(path, pile.casino.program) for path in paths)
    for count, found in enumerate(chain.from_iterable(files), 1):
        if isinstance(found, Unreadable):
            problems.report(found)
        else:
            pile.add(found)
        if not count % _PROGRESS_RECORDS:
            progress(count)


def _read_in_workers(
    pile: Pile, paths: list[Path], jobs: int, problems: Problems, progress: Callable[[int], None]
) -> None:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    shares = [*_shares([part for path in paths for part in divide(path, _PART_BYTES)])]
    total = 0
    try:
        with ProcessPoolExecutor(min(jobs, len(shares)), initializer=gc.disable) as workers:
            for parcel, count, listed, unlisted in workers.map(
                partial(_read_parts, pile.casino), shares
            ):
                pile.merge(parcel)
                for problem in listed:
                    problems.report(problem)
                problems.count += unlisted
                progress(total := total + count)
    except BrokenProcessPool:
        raise FairwatchError("A worker was killed, perhaps for memory. Try --jobs 1.") from None


def _shares(parts: list[Part]) -> Iterator[list[Part]]:
    """Small files go to a worker together."""
    offsets = accumulate(part.end - part.start for part in parts)
    for _, share in groupby(zip(parts, offsets, strict=True), lambda each: each[1] // _PART_BYTES):
        yield [part for part, _ in share]


def _read_parts(casino: Casino, parts: list[Part]) -> tuple[bytes, int, list[Unreadable], int]:
    pile, count = Pile(casino), 0
    problems: list[Unreadable] = []
    unlisted = 0
    for part in parts:
        lines_before = cache(part.lines_before)
        for found in read_file(part.path, casino.program, part):
            count += 1
            if not isinstance(found, Unreadable):
                pile.add(found)
            elif len(problems) <= MAX_LISTED_PROBLEMS:
                problems.append(replace(found, line=found.line + lines_before()))
            else:
                unlisted += 1
    return pile.to_parcel(), count, problems, unlisted


def _usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
