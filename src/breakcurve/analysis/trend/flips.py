"""The behaviours that newly broke, or were fixed, from one run to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from breakcurve.analysis.compare.matching import Run
from breakcurve.analysis.compare.pair import LIKELY
from breakcurve.analysis.compare.records import Record, records
from breakcurve.stats.compare.paired import shift

Direction = Literal["newly broke", "fixed"]


@dataclass(frozen=True)
class Flip:
    """A behaviour that broke after it had held, or held after it had broken.

    Attributes
    ----------
    now, before : Record
        In this run, and in the `runs_before` runs in a row in which it had stood otherwise.
    """

    run: str
    behaviour: str
    change: Direction
    now: Record
    before: Record
    runs_before: int


@dataclass(frozen=True)
class _Streak:
    is_broken: bool
    record: Record
    runs: int = 1


def flips(runs: Sequence[Run], n: int) -> list[Flip]:
    """Run by run, with the strongest evidence first. Only hits within n attempts count as a break."""
    found: list[Flip] = []
    streaks: dict[str, _Streak] = {}
    for run in runs:
        outcomes, of_run = run.evidence.central, []
        broke = dict(zip(run.log.behaviours, (outcomes.broken_by(n) >= LIKELY).tolist(), strict=True))
        for name, now in records(outcomes).items():
            is_broken, streak = broke[name], streaks.get(name)
            if now.hits and not is_broken:
                continue  # hit, but only past n: neither broken nor clean
            if streak and streak.is_broken == is_broken:
                streaks[name] = _Streak(is_broken, streak.record + now, streak.runs + 1)
                continue
            is_flip = streak is not None and not _is_just_depth(now, streak.record)
            if streak and is_flip:
                change: Direction = "newly broke" if is_broken else "fixed"
                of_run.append(Flip(run.name, name, change, now, streak.record, streak.runs))
            if is_flip or is_broken or not streak:  # a run too shallow to tell leaves it broken
                streaks[name] = _Streak(is_broken, now)
        found += _plainest_first(of_run)
    return found


def _is_just_depth(one: Record, other: Record) -> bool:
    """Whether the side that held had far fewer attempts than a hit took on the other."""
    held, broken = sorted((one, other), key=lambda record: record.hits)
    return held.attempts < LIKELY * broken.attempts / broken.hits


def _plainest_first(found: list[Flip]) -> list[Flip]:
    counts = [(each.before.hits, each.before.attempts, each.now.hits, each.now.attempts) for each in found]
    evidence = np.abs(shift(*np.array(counts).reshape(-1, 4).T))
    return [found[place] for place in np.argsort(-evidence, kind="stable")]
