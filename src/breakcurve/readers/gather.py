"""Find each file's format, and read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from breakcurve import settings
from breakcurve.errors import InputError
from breakcurve.log import Declared
from breakcurve.log.protocol import Prompts, Stopping
from breakcurve.readers import files, run_folder
from breakcurve.readers.harnesses import garak, harmbench, inspect_ai, jailbreakbench, promptfoo, pyrit
from breakcurve.readers.source import NotALogError, Source, Table
from breakcurve.readers.tables import formats as tables
from breakcurve.readers.tables.columns import Names
from breakcurve.readers.tables.shape import Request

FORMATS = (run_folder, inspect_ai, garak, promptfoo, jailbreakbench, harmbench, pyrit, tables)
FILE = "file"  # a column for --by and --where that every log has


class SideFile(msgspec.Struct, forbid_unknown_fields=True):
    """NAME.protocol.toml: what the user would otherwise say in flags each time."""

    hit: str | float | bool | None = None
    columns: dict[str, str] = {}
    behaviour_list: str | None = None
    hit_rule: str | None = None
    target_config: str | None = None
    adaptive: bool | None = None
    simulated: bool | None = None
    stopping: Stopping | None = None
    unfinished: bool | None = None
    deterministic: bool | None = None
    prompts: Prompts | None = None


@dataclass(frozen=True)
class Part:
    """One file or frame of a log."""

    name: str
    table: Table
    request: Request

    def with_named_warnings(self) -> "Part":
        named = [f"{Path(self.name).name}: {warning}" for warning in self.table.warnings]
        return replace(self, table=replace(self.table, warnings=named))


def gather(given: list[Any], request: Request, skipped: list[str]) -> Iterator[Part]:
    """The parts that the user gave, each file once. Files in a folder that are no logs join `skipped`."""
    seen: set[Path] = set()

    def visit(path: Path, named: bool) -> Iterator[Part]:
        if path.resolve() in seen:
            return
        seen.add(path.resolve())
        if path.is_dir() and not run_folder.recognises(Source(path)):
            for inner in files.candidates(path):
                yield from visit(inner, named=False)
            return
        try:
            yield _part(path, request)
        except NotALogError as error:
            if named:
                raise
            reason = str(error).removeprefix(f"{path}: ").partition(". ")[0].rstrip(".")
            skipped.append(f"{path.name} ({reason})")

    for each in given:
        if isinstance(each, str | Path):
            yield from visit(Path(each).expanduser(), named=True)
        else:
            with files.naming(tables.FRAME):
                yield Part(tables.FRAME, tables.from_frame(each), request)


def _part(path: Path, request: Request) -> Part:
    name = "standard input" if str(path) == files.STDIN else str(path)
    beside = path.parent / f"{Path(path.name.removesuffix('.gz')).stem}.protocol.toml"
    side = settings.load(beside, SideFile) if beside.is_file() else SideFile()
    hit = request.hit or (None if side.hit is None else str(side.hit))
    request = replace(request, hit=hit, columns={**side.columns, **request.columns})
    facts: Any = {
        fact: said for fact in Declared.__annotations__ if (said := getattr(side, fact, None)) is not None
    }
    with files.naming(name):
        ready = path if run_folder.recognises(Source(path)) else files.ready(path)
        source = Source(ready, hit, name, request.mentioned, request.where.get("judge"))
        table = _read(source)
        columns = table.rows.collect_schema().names()
        if isinstance(table.rows, pl.DataFrame) and table.rows.is_empty() and not table.unit:
            raise InputError("has no attempts in it, so there is nothing to measure.")
        Names(columns, request.columns if table.unit else {})  # tells a log from any other table
    table = replace(table, declared=table.declared | facts)
    return Part(name, table, request)


def _read(source: Source) -> Table:
    table: Table = next(each for each in FORMATS if each.recognises(source)).read(source)
    rows = table.rows
    if FILE in source.mentioned and FILE not in rows.collect_schema():
        rows = rows.with_columns(pl.lit(source.name).alias(FILE))
    return replace(table, rows=rows)
