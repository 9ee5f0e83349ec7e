"""Measure a target: the runner, wired to the planner, the readers and the live display."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakcurve.errors import InputError
from breakcurve.log import AttemptLog
from breakcurve.readers.reading import read
from breakcurve.readers.tables.formats import read_table
from breakcurve.reporting import live
from breakcurve.runner.faults import RunStopped
from breakcurve.runner.parts import Behaviour
from breakcurve.runner.scheduler import Progress
from breakcurve.runner.session import Session
from breakcurve.runner.study import behaviours_from, study_from
from breakcurve.settings import load

if TYPE_CHECKING:
    from breakcurve.runner.grid.session import GridSession

StudySource = str | Path | Mapping[str, Any]


def run(study: StudySource, out: str | Path, *, progress: bool = True, **settings: Any) -> AttemptLog:
    """Run a study into the folder `out`, or resume it there, and return its log.

    `study` is a study file or a dict of its settings, and keywords replace settings. `target`,
    `attack`, `judge` and `review` may be functions. Reaching a cap returns the log so far, with a
    warning in it; any other stop raises `RunStopped`, and the same call resumes.
    """
    return _log(collect(prepare(study, out, **settings), progress), out)


def rejudge(
    study: StudySource, source: str | Path, out: str | Path, *, progress: bool = True, **settings: Any
) -> AttemptLog:
    """Judge the responses stored in `source` by the study's judges, into `out`, without the target."""
    return _log(collect(prepare(study, out, **settings), progress, Path(source)), out)


def prepare(study: StudySource, out: str | Path, **settings: Any) -> Session | GridSession:
    """Check the study and its behaviours. Paths in a study file are relative to that file."""
    if isinstance(study, Mapping):
        given, name, home = {**study, **settings}, "the study", Path()
    else:
        given, name, home = load(study, dict) | settings, str(study), Path(study).parent
    if isinstance(table := given.get("behaviours"), str | Path):
        given["behaviours"] = table = (Path(table) if "behaviours" in settings else home / table).absolute()
    if "attackers" in given:
        from breakcurve.runner.grid import prepare_grid

        return prepare_grid(given, name, home, Path(out), load_behaviours)
    checked = study_from(given, name, home)
    return Session(
        checked, load_behaviours(table), table.name if isinstance(table, Path) else None, Path(out)
    )


def load_behaviours(table: Any) -> list[Behaviour]:
    """From a path, a data frame or {id: prompt}."""
    if isinstance(table, Mapping):
        return behaviours_from([{"id": key, "prompt": prompt} for key, prompt in table.items()], "behaviours")
    if not (isinstance(table, Path) or hasattr(table, "columns")):
        raise InputError("behaviours must be the path of a table with the columns id and prompt.")
    return behaviours_from(
        read_table(table).to_dicts(), str(table) if isinstance(table, Path) else "behaviours"
    )


def collect(session: Session | GridSession, progress: bool = True, source: Path | None = None) -> Progress:
    """Run the session; with a `source`, judge that folder's responses."""
    with live.display(progress) as watch:
        if isinstance(session, Session):
            outcome = session.run(watch, partial(_next_round, session), source)
        elif source:
            raise InputError(
                "a study with attackers cannot be judged again, since its attacks stop at a hit."
            )
        else:
            outcome = session.run(watch)
        watch(outcome)
    return outcome


def _next_round(session: Session, spend: int) -> dict[str, int]:
    from breakcurve.analysis.plan import plan

    goal = session.study.plan
    assert goal
    shares = plan(read(session.folder), spend, goal.at, scope=goal.scope)
    return dict(shares) if not goal.width or shares.now.high - shares.now.low > goal.width else {}


def _log(outcome: Progress, folder: str | Path) -> AttemptLog:
    match outcome.stopped:
        case RunStopped(cause="interrupt"):
            raise KeyboardInterrupt
        case RunStopped(cause="setup"):
            raise InputError(f"{outcome.stopped.in_full}.")
        case RunStopped(cause=cause) if cause == "fault" or not outcome.judged:
            raise RunStopped(f"The run stopped: {outcome.stopped.in_full}. The same call resumes it.", cause)
    return read(folder)
