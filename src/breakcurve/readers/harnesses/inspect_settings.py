"""What an Inspect log records of its set-up."""

from collections.abc import Iterable
from typing import Any

from breakcurve.readers.harnesses.inspect_schema import Log
from breakcurve.readers.merging import settings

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


def setups(log: Log, judges: Iterable[str], system: list[Any]) -> dict[str, str]:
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


def target_config(log: Log) -> str | None:
    sampling = settings.sampling(log.spec.model_generate_config | log.plan.config)
    # A task's arguments can change the attack or the defence, and can be prompts.
    arguments = settings.summary(settings.without(log.spec.task_args, _HOW_MANY))
    return ", ".join(filter(None, [sampling, arguments and f"task arguments {arguments}"])) or None
