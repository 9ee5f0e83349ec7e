"""Read many files on all cores, and say how far that has come."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from breakcurve import progress
from breakcurve.readers import limits

T = TypeVar("T")

WORTH_WORKERS = 16 * limits.MIB  # of logs: about a second's reading, twice what a worker takes to start
_BATCHES = 50  # enough to keep the cores evenly busy, and to show progress in steps of 2%


def read_all(read: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    """What `read` gives for each path, in order. It and its results must survive pickling."""
    size = max(1, len(paths) // _BATCHES)
    batches = [paths[start : start + size] for start in range(0, len(paths), size)]
    results: dict[int, list[T]] = {}

    def keep(number: int, result: list[T]) -> None:
        results[number] = result
        if len(paths) > 1:
            progress.logger.info(
                "Read %s of %s files", f"{sum(map(len, results.values())):,}", f"{len(paths):,}"
            )

    if helpers := _helpers(paths):
        # loky starts fresh processes, so it is safe beside Polars' threads and needs no guard in a script.
        from loky import ProcessPoolExecutor

        with ProcessPoolExecutor(helpers) as pool:
            futures = [pool.submit(_read_batch, read, batch) for batch in batches]
            for number, future in reversed(list(enumerate(futures))):  # this process works from the other end
                keep(number, _read_batch(read, batches[number]) if future.cancel() else future.result())
    else:
        for number, batch in enumerate(batches):
            keep(number, _read_batch(read, batch))
    return [result for number in sorted(results) for result in results[number]]


def _helpers(paths: Sequence[Path]) -> int:
    """How many more processes to start."""
    if len(paths) < 2 or sum(map(os.path.getsize, paths)) < WORTH_WORKERS:
        return 0
    import multiprocessing

    from loky import cpu_count

    if multiprocessing.current_process().daemon:  # which may have no children
        return 0
    cores: int = cpu_count()
    return min(cores, len(paths)) - 1


def _read_batch(read: Callable[[Path], T], paths: Sequence[Path]) -> list[T]:
    return [read(path) for path in paths]
