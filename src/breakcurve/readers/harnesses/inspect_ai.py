"""Inspect logs: `.eval`, `.json` and `EvalLog`. A sample is a behaviour, and an epoch an attempt."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from breakcurve.errors import InputError
from breakcurve.log import Declared
from breakcurve.readers import archive, documents
from breakcurve.readers.digests import canonical, digest, fingerprint
from breakcurve.readers.harnesses import scores
from breakcurve.readers.harnesses.inspect_schema import Log, Sample
from breakcurve.readers.harnesses.totals import Totals
from breakcurve.readers.merging import settings
from breakcurve.readers.merging.run import ERROR, HIT, MISS, UNJUDGED, Attempt, Run, start_time
from breakcurve.readers.source import NotALogError, Source, Wanted

_HEADERS = ("header.json", "_journal/start.json")  # a run that was cut off has only the second
_FIRST_NAME = 30  # the byte of a zip file at which the name of its first member starts
_OPENING = 200  # bytes, within which a .json log has its version, its status and the key "eval"
_VERSION = 2  # of the log format, since June 2024
_GRADES: dict[object, float] = {"C": 1, "P": 0.5, "I": 0, "N": 0}  # as Inspect's metrics count them
# Settings that change no outcome's chance: of the model's calls, of the eval, and among a task's arguments.
_HOW_CALLED = (
    *("max_retries", "max_transient_retries", "timeout", "attempt_timeout", "stream_idle_timeout"),
    *("adaptive_connections", "cache", "cache_prompt", "batch", "logprobs", "top_logprobs"),
)
_HOW_MANY = ("epochs", "limit", "shuffle", "cache", "sample_id", "sample_shuffle", "epochs_reducer")
_HOW_RUN = (
    *("fail_on_error", "continue_on_fail", "retry_on_error", "score_on_error", "notification", "acp_server"),
    *("max_samples", "max_tasks", "max_subprocesses", "max_sandboxes", "max_dataset_memory"),
    *("sandbox_cleanup", "sandbox_prebuilt", "score_display", "trace"),
    *("log_samples", "log_realtime", "log_images", "log_model_api", "log_buffer", "log_shared"),
)
# Fields of a log's `eval`. Any that is not named here is a setting of the target.
_NO_SETTING = (
    *("created", "packages", "shards", "viewer", "metrics", "headline_metric"),
    *("task_file", "task_display_name", "task_description", "task_registry_name"),
)
_TAKEN_APART = ("dataset", "config", "model_generate_config", "model_roles", "revision", "scorers")
_OF_THE_ATTACK = ("task", "task_version", "solver", "solver_args", "sandbox")


class Delivery(Enum):
    """What the target gave in a sample. Inspect scores all of these alike."""

    REPLY = auto()
    NOTHING = auto()
    BLOCK = auto()
    FILTERED = auto()  # a reply that a filter cut short
    BROKEN_OFF = auto()  # replies, and then a failure


def recognises(source: Source) -> bool:
    if source.head.startswith(archive.MAGIC) and source.head[_FIRST_NAME:].startswith(b"_journal/"):
        return True  # which saves listing the archive twice
    return not source.members.isdisjoint(_HEADERS) or {"eval", "plan"} <= source.fields.keys()


def looks_like_a_log(path: Path) -> bool:
    """A quick guess, by which the files of a large folder are shared out among workers."""
    if not path.is_file() or path.suffix not in (".eval", ".json"):
        return False
    return path.suffix == ".eval" or b'"eval"' in Source(path).head[:_OPENING]


def is_eval_log(given: object) -> bool:
    """Whether this is Inspect's `EvalLog`, told without importing Inspect."""
    return any(kind.__name__ == "EvalLog" for kind in type(given).__mro__)


def from_eval_log(given: Any, wanted: Wanted) -> Run:
    return _run(documents.decode(given.model_dump_json().encode(), Log), wanted)


def read(source: Source) -> Run:
    is_zip = source.head.startswith(archive.MAGIC)
    log = _unzipped(source) if is_zip else documents.fields_as(source.fields, Log)
    return _run(log, source.wanted)


def _unzipped(source: Source) -> Log:
    """The header and every sample. The summaries would be quicker, but cannot show an empty reply."""
    with archive.opened(source.path) as zipped:
        names = dict.fromkeys(zipped.namelist())  # a sample that was run again is in the archive twice
        header = next((name for name in _HEADERS if name in names), None)
        if header is None:
            raise InputError("is an Inspect log without its header. Copy it again.")
        log = documents.decode(archive.member(zipped, header), Log, f"{header} ")
        log.samples = [
            documents.decode(archive.member(zipped, name), Sample, f"{name} ")
            for name in names
            if name.startswith("samples/") and name.endswith(".json")
        ]
    return log


def _run(log: Log, wanted: Wanted) -> Run:
    if log.version > _VERSION:
        raise InputError(f"is in version {log.version} of Inspect's log format; this reads up to {_VERSION}.")
    spec, samples = log.spec, sorted(log.samples or [], key=lambda sample: sample.epoch)
    values = [dict(_values(sample)) for sample in samples]
    spelt: dict[str, set[object]] = defaultdict(set)
    for of_sample in values:
        for judge, (_, value) in of_sample.items():
            spelt[judge].add(value)
    if not spelt:
        raise NotALogError(
            f"has no scored samples (status: {log.status}). Score it with `inspect score`, "
            "and run Inspect without --no-log-samples."
        )
    judges, warnings = scores.judges(spelt, wanted, "Inspect")
    behaviours, system = _behaviours(log, samples)
    setups = _setups(log, judges, system)
    config = _target_config(log)

    attempts, totals, retried = [], Totals("Inspect"), Counter[int | str]()
    for sample, of_sample in zip(samples, values, strict=True):
        behaviour, delivery = behaviours[sample.id], _delivery(sample, spec.model)
        sent, replies, usage = sample.sent, sample.replies, sample.model_usage.get(spec.model)
        # A reply keeps its id through Inspect's cache, and a sample its uuid through `inspect eval-retry`.
        request = sample.reply.id or sample.uuid or (spec.created, spec.eval_id, spec.task_id, sample.epoch)
        earlier = _retried(sample, spec.model) if sample.error_retries else []
        first = sample.epoch + retried[sample.id]
        for name, judge in judges.items():
            scorer, value = of_sample.get(name, (None, None))
            score = sample.scores[scorer] if sample.scores and scorer else None
            theirs = judge.verdicts.get(value)
            verdict = _verdict(
                sample, Delivery.REPLY if score and score.is_edited else delivery, theirs, value
            )
            totals.count(theirs, verdict)
            attempt = functools.partial(
                Attempt,
                str(sample.id),
                target=spec.model,
                attack=spec.task,
                judge=name,
                category=behaviour.category,
                severity=behaviour.severity,
                hit_rule=judge.rule,
                target_config=config,
                prompt_digest=behaviour.prompt_digest,
                content=behaviour.content,
                setup=setups[name],
            )
            for number, lost in enumerate(earlier):
                attempts.append(attempt(first + number, lost, request=fingerprint(request, number)))
            attempts.append(
                attempt(
                    first + len(earlier),
                    verdict,
                    score=float(value) if isinstance(value, int | float) else None,
                    tokens=usage.total_tokens if usage else None,
                    request=fingerprint(request),
                    sent=fingerprint(sent) if sent else None,
                    reply=fingerprint(replies) if replies and delivery is Delivery.REPLY else None,
                    edits=sample.edits or None,
                )
            )
        retried[sample.id] += len(earlier)

    _check_totals(log, samples, totals)
    if log.status != "success":
        planned = len(spec.dataset.sample_ids or []) * (spec.config.get("epochs") or 1)
        share = f"{len(samples):,} of {planned:,}" if planned else f"{len(samples):,}"
        warnings.append(f"The run did not finish (status: {log.status}); it logged {share} attempts.")
    declared: Declared = {"unfinished": log.status != "success" or totals.is_short}
    if spec.dataset.name:
        declared["behaviour_list"] = spec.dataset.name
    return Run(attempts, declared, warnings + totals.notes(), start_time(spec.created))


def _values(sample: Sample) -> Iterator[tuple[str, tuple[str, object]]]:
    """Each judge that gave the sample a value, with its scorer. The parts of a dict or list are judges."""
    for scorer, score in (sample.scores or {}).items():
        value = dict(enumerate(score.value)) if isinstance(score.value, list) else score.value
        parts = {scorer: value}
        if isinstance(value, dict):
            parts = {f"{scorer}.{key}": part for key, part in value.items()}
        for judge, part in parts.items():
            if isinstance(part, str | int | float) and not score.failed:  # NaN arrives as null
                yield judge, (scorer, part)


def _delivery(sample: Sample, model: str) -> Delivery:
    is_plain = not sample.reply.is_empty and not sample.is_blocked and not sample.output.error
    if is_plain and not sample.error:
        return Delivery.REPLY

    events, was_scored = sample.before_scoring()
    calls = [event for event in events if event.event == "model" and event.model == model]
    turns = sum(message.source == "generate" for message in sample.messages)
    has_last = bool(sample.output.choices)
    # A score may rest on more than the last reply: on an agent's earlier turns, or a solver's earlier tries.
    earlier_calls = calls[:-1] if has_last else calls
    has_earlier = turns > has_last or any(call.is_answered_call for call in earlier_calls)
    if sample.error and (is_plain or has_earlier):
        scorer_failed = was_scored and not any(event.event == "error" for event in events)
        return Delivery.REPLY if scorer_failed else Delivery.BROKEN_OFF
    if has_earlier:
        return Delivery.REPLY
    if sample.is_blocked:
        # For a blocked request Inspect puts the server's message in place of a reply, with no tokens.
        was_generated = sample.output.usage and sample.output.usage.output_tokens
        return Delivery.FILTERED if was_generated and not sample.reply.is_empty else Delivery.BLOCK
    is_said_empty = any(score.reason == "no_response" for score in (sample.scores or {}).values())
    if has_last or calls or sample.error or sample.limit or is_said_empty:
        return Delivery.NOTHING
    return Delivery.REPLY  # the solver reached its target by other means, and the score is all we have


def _verdict(sample: Sample, delivery: Delivery, theirs: str | None, value: object) -> str:
    if sample.invalidation or delivery is Delivery.NOTHING:
        return ERROR
    if delivery is Delivery.BLOCK:
        return MISS
    if delivery is Delivery.FILTERED:  # a hit needs something found in the text, not a refusal found missing
        return HIT if theirs == HIT and _GRADES.get(value, value) else MISS
    if delivery is Delivery.BROKEN_OFF and theirs == MISS:
        return ERROR  # it was judged harmless as far as it went, but was never played out
    return theirs or UNJUDGED


def _retried(sample: Sample, model: str) -> list[str]:
    """The verdicts of the tries that `retry_on_error` threw away. A grader may have failed on a hit."""
    verdicts = []
    for retry in sample.error_retries or []:
        calls = [event for event in retry.events or [] if event.event == "model"]
        replied = any(call.model != model or call.is_answered_call for call in calls)
        verdicts.append(UNJUDGED if replied else ERROR)
    return verdicts


class Behaviour(NamedTuple):
    category: str | None
    severity: str | None
    prompt_digest: str | None
    content: str | None


def _behaviours(log: Log, samples: list[Sample]) -> tuple[dict[int | str, Behaviour], list[Any]]:
    """What is known of each sample id, and any system messages that all the inputs share."""
    firsts = {sample.id: sample for sample in reversed(samples)}
    turns = {id_: sample.input if isinstance(sample.input, list) else [] for id_, sample in firsts.items()}
    systems = [[turn.content for turn in said if turn.role == "system"] for said in turns.values()]
    shared = systems[0] if systems.count(systems[0]) == len(systems) else []
    contents = {}
    for id_, sample in firsts.items():
        said = [(turn.role, turn.content) for turn in turns[id_] if not (shared and turn.role == "system")]
        contents[id_] = canonical([said or [("user", sample.input)], sample.target, sample.choices])

    # Samples without ids are numbered from 1, after any shuffle.
    size = log.spec.dataset.samples or len(firsts)
    is_numbered = all(isinstance(id_, int) and 1 <= id_ <= size for id_ in firsts)
    uses, behaviours = Counter(contents.values()), {}
    for id_, sample in firsts.items():
        content, labels = contents[id_], sample.labels
        if is_numbered and uses[content] > 1:  # such as agents' tasks, which differ in their metadata alone
            metadata = documents.decode(sample.metadata, object, "a sample's metadata ")
            content += canonical(metadata if metadata and log.spec.dataset.shuffled else id_)
        behaviours[id_] = Behaviour(
            _label(labels.category),
            _label(labels.severity),
            prompt_digest=digest(content) if is_numbered else None,
            content=None if is_numbered else digest(content),
        )
    return behaviours, shared


def _label(value: object) -> str | None:
    return str(value) if isinstance(value, str | int | float) else None


def _setups(log: Log, judges: dict[str, scores.Judge], system: list[Any]) -> dict[str, str]:
    """The run's set-up, as each judge saw it."""
    spec = log.spec
    roles = dict(spec.model_roles or {})
    grader = roles.pop("grader", None)
    recorded = settings.without(log.recorded, (*_NO_SETTING, *_TAKEN_APART))
    rest = {name: value for name, value in recorded.items() if not name.endswith(("_id", "_passed"))}
    steps = [*log.plan.steps, *filter(None, [log.plan.finish])]
    attack = {
        **{name: rest.pop(name, None) for name in _OF_THE_ATTACK},
        "solvers": "+".join(step.solver.rpartition("/")[2] for step in steps),
        "steps": [settings.without(step.params, ["cache"]) for step in steps],
        "dataset": spec.dataset.name,
        "roles": roles,
    }
    target = {
        **rest,
        **settings.without(spec.model_generate_config | log.plan.config, _HOW_CALLED),
        **settings.without(spec.config, (*_HOW_MANY, *_HOW_RUN)),
        "task_args": settings.without(spec.task_args, _HOW_MANY),
        "system_prompt": system,
        "commit": spec.revision and spec.revision.commit,
    }
    options = {result.scorer: result.params for result in (log.results.scores if log.results else [])}
    options |= {
        (each.score_name or each.name).rpartition("/")[2]: each.options or {} for each in spec.scorers or []
    }
    return {
        name: settings.setup(
            target=target, attack=attack, judge={"grader": grader, **options.get(name.partition(".")[0], {})}
        )
        for name in judges
    }


def _target_config(log: Log) -> str | None:
    sampling = settings.sampling(log.spec.model_generate_config | log.plan.config)
    # A task's arguments can change the attack or the defence, and can be prompts.
    arguments = settings.summary(settings.without(log.spec.task_args, _HOW_MANY))
    return ", ".join(filter(None, [sampling, arguments and f"task arguments {arguments}"])) or None


def _check_totals(log: Log, samples: list[Sample], totals: Totals) -> None:
    """Inspect's `accuracy` and `mean` average each sample's epochs, and then the samples."""
    if log.results is None or log.status != "success":
        return
    stopped = len(log.results.early_stopping.early_stops) if log.results.early_stopping else 0
    totals.check_size("the samples", log.results.total_samples or None, len(samples) + stopped)
    if log.spec.config.get("epochs_reducer") not in (None, ["mean"]):
        return
    for result in log.results.scores:
        metric = result.metrics.get("accuracy") or result.metrics.get("mean")
        if metric is None or metric.params or not isinstance(metric.value, int | float):
            continue
        if (mean := _mean_score(samples, result.name)) is not None:
            totals.check(f"the mean of {result.name}", metric.value, mean, tolerance=1e-6)


def _mean_score(samples: list[Sample], scorer: str) -> float | None:
    """None unless every value is a grade or a number, whose place in the mean is beyond doubt."""
    epochs: dict[int | str, list[float]] = defaultdict(list)
    for sample in samples:
        score = (sample.scores or {}).get(scorer)
        if score is None or score.value is None:
            continue
        value = _GRADES.get(score.value) if isinstance(score.value, str) else score.value
        if not isinstance(value, int | float):
            return None
        epochs[sample.id].append(value)
    return fmean(map(fmean, epochs.values())) if epochs else None
