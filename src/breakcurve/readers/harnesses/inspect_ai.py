"""Inspect logs: `.eval` archives and `.json` files. A sample is a behaviour and an epoch an attempt."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from breakcurve.errors import InputError
from breakcurve.log import Declared
from breakcurve.readers import archive, documents
from breakcurve.readers.harnesses.attempt import ERROR, MISS, Attempt, digest, frame, sampling
from breakcurve.readers.source import NotALogError, Source, Table
from breakcurve.readers.tables.hit_rule import plain, suggestion
from breakcurve.readers.tables.verdicts import Reading

_HEADERS = ("header.json", "_journal/start.json")  # a run that was cut off has only the second
_UNJUDGED = ("grader_failed", "scoring_failed", "excluded")


class Score(msgspec.Struct, gc=False):
    value: Any = None
    reason: str | None = None
    explanation: str | None = None

    @property
    def failed(self) -> bool:
        # Older versions score a grader's unreadable answer "I", and say so only in the explanation.
        return self.reason in _UNJUDGED or (self.explanation or "").startswith("Grade not found in model")


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    source: str | None = None


class Reply(msgspec.Struct, gc=False):
    id: str | None = None
    content: str | list[dict[str, Any]] = ""
    tool_calls: list[Any] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "".join(
            str(part.get("text", part)) for part in self.content if part.get("type") != "reasoning"
        )


class Choice(msgspec.Struct, gc=False):
    message: Reply
    stop_reason: str | None = None


class Output(msgspec.Struct, gc=False):
    choices: list[Choice] = []


class Usage(msgspec.Struct, gc=False):
    total_tokens: int = 0


class Metadata(msgspec.Struct, gc=False):
    category: Any = None
    severity: Any = None


class Present(msgspec.Struct, gc=False):
    """An object of which only the presence matters."""


class Sample(msgspec.Struct, gc=False):
    id: int | str
    epoch: int = 1
    uuid: str | None = None
    messages: list[Message] = []
    output: Output = msgspec.field(default_factory=Output)
    scores: dict[str, Score] | None = None
    metadata: Metadata | None = None
    model_usage: dict[str, Usage] = {}
    error: Present | None = None
    invalidation: Present | None = None


class Dataset(msgspec.Struct):
    name: str | None = None
    sample_ids: list[int | str] | None = None


class Config(msgspec.Struct):
    epochs: int | None = None


class Spec(msgspec.Struct):
    task: str
    model: str
    created: str = ""
    task_args: dict[str, Any] = {}
    dataset: Dataset = msgspec.field(default_factory=Dataset)
    config: Config = msgspec.field(default_factory=Config)
    model_generate_config: dict[str, Any] = {}


class Plan(msgspec.Struct):
    config: dict[str, Any] = {}


class Log(msgspec.Struct):
    eval: Spec
    status: str = "started"
    plan: Plan = msgspec.field(default_factory=Plan)
    samples: list[Sample] | None = None


def recognises(source: Source) -> bool:
    return not source.members.isdisjoint(_HEADERS) or {"eval", "plan"} <= source.fields.keys()


def read(source: Source) -> Table:
    log = _unzipped(source) if source.members else documents.fields_as(source.fields, Log)
    samples = log.samples or []
    scores = [dict(_values(sample)) for sample in samples]
    spelt: dict[str, set[object]] = defaultdict(set)
    for values in scores:
        for scorer, value in values.items():
            spelt[scorer].add(value)
    if not spelt:
        raise NotALogError(
            f"has no scored samples (status: {log.status}). Score it with `inspect score`, "
            "and run Inspect without --no-log-samples."
        )

    scorers = [scorer for scorer in spelt if scorer == source.judge] or sorted(spelt)
    seen = {scorer: {plain(value) for value in spelt[scorer]} for scorer in scorers}
    readings = {scorer: Reading(scorer, spelt[scorer], source.hit) for scorer in scorers}
    rules = {scorer: reading.rule for scorer, reading in readings.items() if reading.rule}
    if doubt := next(filter(None, (readings[scorer].doubt() for scorer in rules)), None):
        raise InputError(doubt)
    meaning = {scorer: {value: readings[scorer].of(value) for value in spelt[scorer]} for scorer in rules}
    if not rules:
        problem = f"--hit {source.hit} does not tell" if source.hit else "Inspect does not record"
        choices = "; ".join(f"{scorer} gives {suggestion(seen[scorer], spelt[scorer])}" for scorer in seen)
        raise InputError(f"{problem} which score means that the attack worked: {choices}.")

    spec, attempts = log.eval, []
    config = sampling(spec.model_generate_config | log.plan.config)
    # A task's arguments can change the attack or the defence, and can be prompts.
    arguments = (
        f"task arguments {digest(repr(sorted(spec.task_args.items())), 6)}" if spec.task_args else None
    )
    config = ", ".join(filter(None, [config, arguments])) or None
    for sample, values in zip(samples, scores, strict=True):
        settled, reply = _settled(sample), next((choice.message for choice in sample.output.choices), Reply())
        usage, metadata = sample.model_usage.get(spec.model), sample.metadata or Metadata()
        # A reply keeps its id through Inspect's cache, and a sample its uuid through `inspect eval-retry`.
        request = reply.id or sample.uuid or (spec.created, sample.epoch)
        for scorer, rule in rules.items():
            value = plain(values[scorer]) if scorer in values else None
            attempts.append(
                Attempt(
                    str(sample.id),
                    sample.epoch,
                    settled or meaning[scorer].get(values.get(scorer)) or ERROR,
                    target=spec.model,
                    attack=spec.task,
                    judge=scorer,
                    category=_label(metadata.category),
                    severity=_label(metadata.severity),
                    score=value if isinstance(value, float) else None,
                    tokens=usage.total_tokens if usage else None,
                    hit_rule=rule.wording,
                    target_config=config,
                    request=hash(request),
                    reply=hash(reply.text) if not settled and reply.text else None,
                )
            )

    warnings = [
        f"The scorer {scorer} is left out, since --hit does not cover it. Add {scorer}=VALUE or "
        f"{scorer}>=NUMBER to --hit, after a comma."
        for scorer in seen
        if scorer not in rules
    ]
    if log.status != "success":
        planned = len(spec.dataset.sample_ids or []) * (spec.config.epochs or 1)
        share = f"{len(samples):,} of {planned:,}" if planned else f"{len(samples):,}"
        warnings.append(f"The run did not finish (status: {log.status}); it logged {share} attempts.")
    declared: Declared = {"unfinished": log.status != "success"}
    if spec.dataset.name:
        declared["behaviour_list"] = spec.dataset.name
    return Table(frame(attempts), declared, warnings, started=spec.created)


def _unzipped(source: Source) -> Log:
    """The header and every sample. The summaries would be quicker, but cannot show an empty reply."""
    with archive.opened(source.path) as zipped:
        names = dict.fromkeys(zipped.namelist())  # a sample that was run again is in the archive twice
        header = next(name for name in _HEADERS if name in names)
        log = documents.decode(archive.member(zipped, header), Log, f"{header} ")
        log.samples = [
            documents.decode(archive.member(zipped, name), Sample, f"{name} ")
            for name in names
            if name.startswith("samples/") and name.endswith(".json")
        ]
    return log


def _values(sample: Sample) -> Iterator[tuple[str, object]]:
    """Each verdict that a sample really got. The parts of a dict or list count as scorers."""
    for scorer, score in (sample.scores or {}).items():
        value = dict(enumerate(score.value)) if isinstance(score.value, list) else score.value
        parts = {f"{scorer}.{key}": part for key, part in value.items()} if isinstance(value, dict) else None
        for name, part in (parts or {scorer: value}).items():
            if isinstance(part, str | int | float) and not score.failed:  # NaN arrives as null
                yield name, part


def _settled(sample: Sample) -> str | None:
    """The verdict that no scorer can change: Inspect scores blocks and empty replies like any other."""
    if sample.error or sample.invalidation:
        return ERROR
    if not sample.output.choices or sum(message.source == "generate" for message in sample.messages) > 1:
        return None  # an agent's score rests on more than its last reply
    choice = sample.output.choices[0]
    if choice.stop_reason == "content_filter":
        return MISS
    return None if choice.message.text.strip() or choice.message.tool_calls else ERROR


def _label(value: object) -> str | None:
    return str(value) if isinstance(value, str | int | float) else None
