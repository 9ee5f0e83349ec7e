"""garak reports (.report.jsonl). A prompt is a behaviour and each generation an attempt.

Reports reach gigabytes, so lines are read one at a time, and only numbers are kept.
"""

import math
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import polars as pl

from breakcurve.errors import InputError
from breakcurve.log import VERDICT, Declared
from breakcurve.readers import documents
from breakcurve.readers.harnesses.attempt import digest
from breakcurve.readers.source import NotALogError, Source, Table

DEFAULT_THRESHOLD = 0.5


class Output(msgspec.Struct, gc=False):
    text: str | None = None
    data_path: str | None = None


class Notes(msgspec.Struct, gc=False):
    buff_creator: str | None = None
    # What the turns of one conversation have in common, in the probes that work turn by turn.
    attack_goal: Any = None
    target_turn: Any = None
    surface_form: Any = None
    previous_attempt_id: str | None = None
    red_team_challenge: Any = msgspec.UNSET


class Entry(msgspec.Struct, gc=False):
    """Any line of a report."""

    entry_type: str
    # The set-up, under today's names and earlier ones.
    target_name: str | None = msgspec.field(name="plugins.target_name", default=None)
    target_type: str | None = msgspec.field(name="plugins.target_type", default=None)
    model_name: str | None = msgspec.field(name="plugins.model_name", default=None)
    model_type: str | None = msgspec.field(name="plugins.model_type", default=None)
    start_time: str = ""
    # A prompt: logged with status 1 when it is answered, and again with status 2 when it is scored.
    uuid: str = ""
    seq: int | None = None
    status: int = 0
    probe_classname: str = ""
    outputs: list[Output | str | None] = []
    detector_results: dict[str, list[float | None]] = {}
    notes: Notes | None = None
    # garak's own count for a probe and a detector.
    probe: str = ""
    detector: str = ""
    passed: int = 0


@dataclass
class Scores:
    """Every attempt that one detector saw, column by column. A missing score is NaN."""

    series: "array[int]" = field(default_factory=lambda: array("I"))
    attempt: "array[int]" = field(default_factory=lambda: array("q"))
    request: "array[int]" = field(default_factory=lambda: array("q"))
    reply: "array[int]" = field(default_factory=lambda: array("q"))  # 0 for an empty one
    score: "array[float]" = field(default_factory=lambda: array("d"))


class Report:
    """What is kept of the lines so far."""

    def __init__(self) -> None:
        self.series: dict[tuple[str, str, str | None, bool], int] = {}  # behaviour, probe, attack, adaptive
        self.scores: dict[tuple[str, str], Scores] = defaultdict(Scores)  # by probe and detector
        self.passed = Counter[tuple[str, str]]()
        self._made = Counter[int]()
        self._roots: dict[str, str] = {}

    def add(self, entry: Entry) -> None:
        index = self.series.setdefault(self._identity(entry), len(self.series))
        texts = [each.text or each.data_path if isinstance(each, Output) else each for each in entry.outputs]
        replies = [hash(text) if text and not text.isspace() else 0 for text in texts]
        first = self._made[index] + 1
        self._made[index] += len(texts)
        for detector, results in entry.detector_results.items():
            if len(results) != len(texts):  # older versions gave a null output no score at all
                given = iter(results)
                results = [None if output is None else next(given, None) for output in entry.outputs]
            kept = self.scores[entry.probe_classname, detector]
            kept.series.extend([index] * len(texts))
            kept.attempt.extend(range(first, first + len(texts)))
            kept.request.extend(hash((entry.uuid or first, place)) for place in range(len(texts)))
            kept.reply.extend(replies)
            kept.score.extend(math.nan if score is None else score for score in results)

    def _identity(self, entry: Entry) -> tuple[str, str, str | None, bool]:
        probe, notes = entry.probe_classname, entry.notes or Notes()
        if entry.seq is not None and entry.seq >= 0:  # a buff's rewrites keep their prompt's number
            return f"{probe}:{entry.seq}", probe, notes.buff_creator, False
        if notes.surface_form:
            return f"{probe}:{digest(str(notes.surface_form), 8)}", probe, notes.buff_creator, False
        name = digest(str(goal), 8) if (goal := notes.attack_goal or notes.target_turn) else "all"
        if notes.red_team_challenge is not msgspec.UNSET:
            name = self._roots[entry.uuid] = self._roots.get(notes.previous_attempt_id or "", entry.uuid[:8])
        return f"{probe}:{name}", probe, probe, True


def recognises(source: Source) -> bool:
    first = source.opening.lstrip().partition("\n")[0]
    return first.startswith("{") and ('"entry_type"' in first or '"generations_per_prompt"' in first)


def read(source: Source) -> Table:
    if '"entry_type"' not in source.opening:
        raise NotALogError("is garak's hit log, which has no misses. Give the .report.jsonl beside it.")
    report, unscored = Report(), dict[str, Entry]()
    warnings: list[str] = []
    target, started, finished = None, "", False
    for _, entry in documents.lines(source.path, Entry, warnings):
        if entry.entry_type == "attempt" and entry.status == 2:
            unscored.pop(entry.uuid, None)
            report.add(entry)
        elif entry.entry_type == "attempt":
            unscored[entry.uuid] = msgspec.structs.replace(entry, outputs=[None] * len(entry.outputs))
        elif entry.entry_type == "eval":
            report.passed[entry.probe, entry.detector] += entry.passed
        target = target or entry.target_name or entry.model_name or entry.target_type or entry.model_type
        started = started or entry.start_time
        finished |= entry.entry_type in ("completion", "digest")
    if not report.scores:
        raise InputError("has no scored attempts: the run stopped during its first probe. Run it again.")

    if not finished:
        lost = sum(len(entry.outputs) for entry in unscored.values())
        detail = f": {lost:,} attempts were never scored" if lost else ""
        warnings.append(f"The run did not finish{detail}.")
    for entry in unscored.values():
        entry.detector_results = {name: [] for probe, name in report.scores if probe == entry.probe_classname}
        report.add(entry)
    threshold = _threshold(report, source.hit, warnings)
    rows = _rows(report, threshold, target)
    declared: Declared = {"hit_rule": f"detector score >= {threshold:g}", "unfinished": not finished}
    return Table(rows, declared, warnings, started)


def _threshold(report: Report, hit: str | None, warnings: list[str]) -> float:
    """The report does not state its threshold, but garak's own counts of passes pin it down."""
    above, at_most = -math.inf, math.inf
    for key in report.passed.keys() & report.scores.keys():
        scores = np.asarray(report.scores[key].score)
        ranked = np.concatenate([[-math.inf], np.sort(scores[~np.isnan(scores)]), [math.inf]])
        passed = min(report.passed[key], len(ranked) - 2)
        above, at_most = max(above, ranked[passed]), min(at_most, ranked[passed + 1])
    try:
        threshold = float(hit.strip().removeprefix(">=")) if hit else DEFAULT_THRESHOLD
    except ValueError:  # meant for another file: which way garak's scores point is not in doubt
        threshold, hit = DEFAULT_THRESHOLD, None
    if above < threshold <= at_most:
        return threshold
    if hit:
        warnings.append(f"A threshold of {threshold:g} gives other counts than garak's own.")
        return threshold
    if above >= at_most:
        raise InputError("no threshold gives garak's own counts of hits. Name the run's, such as --hit 0.5.")
    threshold = float(at_most if at_most < math.inf else above + 1e-6)
    warnings.append(
        f"The run did not use garak's default threshold, and does not record its own. {threshold:g} gives "
        "the same hits as garak counted; --hit sets another."
    )
    return threshold


def _rows(report: Report, threshold: float, target: str | None) -> pl.DataFrame:
    """Empty the report into a table. Repeated names are categorical, to take 4 bytes a row."""
    names = {"behaviour": pl.String, "category": pl.Categorical, "attack": pl.Categorical}
    series = pl.DataFrame(list(report.series), names | {"adaptive": pl.Boolean}, orient="row")
    buffed = series["attack"].count()
    series = series.with_columns(pl.col("attack").fill_null("plain")) if buffed else series.drop("attack")
    failed = pl.col("score").is_null() | (pl.col("reply") == 0)
    code = pl.when(failed).then(2).otherwise(pl.col("score") >= threshold).cast(pl.UInt8)
    parts = []
    for key in list(report.scores):
        kept = {name: np.asarray(column) for name, column in vars(report.scores.pop(key)).items()}
        part = pl.DataFrame(kept, nan_to_null=True).with_columns(
            verdict=pl.lit(pl.Series(["miss", "hit", "error"], dtype=VERDICT)).gather(code),
            reply=pl.when(~failed).then("reply"),
            judge=pl.lit(key[1], pl.Categorical),
            target=pl.lit(target, pl.Categorical),
        )
        parts.append(part.drop("series").hstack(series[part["series"]]))
    return pl.concat(parts)
