"""promptfoo's JSON output, from `eval` and from `redteam`. A test is a behaviour and a repeat an attempt."""

import json
import re
from collections import Counter
from collections.abc import Iterator

from breakcurve.errors import InputError
from breakcurve.readers import documents
from breakcurve.readers.harnesses.attempt import ERROR, HIT, MISS, Attempt, digest, distinct, frame, sampling
from breakcurve.readers.harnesses.promptfoo_schema import Output, Results, Row
from breakcurve.readers.source import Source, Table
from breakcurve.readers.tables.hit_rule import HitRule, rule_for

_TOGETHER = "all assertions"
_MOST_CALLS = 100_000
_BLOCK = re.compile(r"content_filter|content_policy_violation")


def recognises(source: Source) -> bool:
    if source.is_json_lines:
        _, first = next(documents.lines(source.path, dict[str, object], []))
        return {"promptIdx", "testIdx"} <= first.keys()
    return {"results", "config"} <= source.fields.keys() and documents.is_a(source.fields["results"], "{")


def read(source: Source) -> Table:
    warnings: list[str] = []
    if source.is_json_lines:  # the same rows, without the configuration
        output = Output(Results([row for _, row in documents.lines(source.path, Row, warnings)]))
    else:
        output = documents.fields_as(source.fields, Output)
    rows = sorted(output.results.results, key=lambda row: (row.test_idx, row.prompt_idx))
    redteam = all(row.test_case.metadata.plugin_id for row in rows)
    names, prompts = _behaviours(rows, output)
    columns = _columns(rows, output)
    judges = _judges(rows, source.hit or ("fail" if redteam else None), redteam)

    attempts, made = [], Counter[tuple[object, ...]]()
    for row, behaviour in zip(rows, names, strict=True):
        target, prompt, config = columns[row.prompt_idx]
        test, response = row.test_case.metadata, row.response
        strategy = test.strategy_id or ("basic" if test.plugin_id else None)
        for judge, (assertion, rule) in judges.items():
            steps = list(_steps(row, _verdict(row, assertion, rule)))
            for step, verdict in enumerate(steps, 1):
                made[row.prompt_idx, strategy, judge, behaviour] += 1
                last = step == len(steps)
                attempts.append(
                    Attempt(
                        behaviour,
                        made[row.prompt_idx, strategy, judge, behaviour],
                        verdict,
                        target=target,
                        attack=", ".join(filter(None, [strategy, prompt])) or None,
                        judge=judge,
                        category=test.plugin_id or test.text("category"),
                        severity=test.text("severity"),
                        tokens=response.token_usage.total if last else None,
                        cost=(row.cost or None) if last else None,
                        hit_rule=rule.wording,
                        target_config=config,
                        adaptive=row.adaptive,
                        named_by_prompt=behaviour in prompts or None,
                        request=hash((row.id, step)) if row.id else None,
                        reply=None if row.adaptive or response.output is None else hash(str(response.output)),
                        replayed=response.cached and not row.adaptive,
                    )
                )

    planned = output.runtime_options.repeat
    uniform = not any(row.test_case.options.repeat for row in rows)
    if planned and uniform and (short := sum(count < planned for count in made.values()) // len(judges)):
        warnings.append(
            f"The run seems to have been cut off: {short:,} tests have fewer than {planned} repeats."
        )
    return Table(frame(attempts), {"unfinished": bool(warnings)}, warnings, started=output.results.timestamp)


def _behaviours(rows: list[Row], output: Output) -> tuple[list[str], frozenset[str]]:
    """Each row's behaviour, and which of those names are prompt text. `testIdx` changes with every repeat."""
    first: dict[object, tuple[str, str]] = {}
    unnamed = set()
    for number, row in enumerate(rows):
        case = row.test_case
        inputs = {k: v for k, v in sorted((row.vars or case.vars).items()) if not re.match("_|sessionId$", k)}
        text = " | ".join(map(str, inputs.values()))
        if plugin := case.metadata.plugin_id:  # the same request, whichever strategy rewrote it
            injected = output.config.redteam.get("injectVar", "prompt")
            request = case.metadata.original_text or str(inputs.get(injected, text))
            identity = f"{plugin}:{digest(request, 8)}", ""
        else:
            identity = case.description or text or "test", json.dumps([inputs, case.asserts], sort_keys=True)
            if not case.description or case.description in inputs.values():
                unnamed.add(identity)
        first.setdefault(row.repeat_group_id or number, identity)
    labels = distinct(first.values())
    names = [labels[first[row.repeat_group_id or number]] for number, row in enumerate(rows)]
    return names, frozenset(labels[identity] for identity in unnamed & labels.keys())


def _columns(rows: list[Row], output: Output) -> dict[int, tuple[str, str | None, str]]:
    """The target, prompt and configuration of each column of promptfoo's table."""
    samples = {row.prompt_idx: row for row in rows}
    several = len({row.prompt_id for row in samples.values()}) > 1
    columns, listed = {}, Counter[tuple[str, str]]()
    for index, row in sorted(samples.items()):
        name = row.provider.label or _without_secrets(row.provider.id)
        nth = listed[name, row.prompt_id]  # one provider can be listed twice, with two configurations
        listed[name, row.prompt_id] += 1
        configs = list(output.config.of(row.provider))
        config = configs[nth] if nth < len(configs) else {}
        settings = sampling(config)
        if configs and "temperature" not in config and row.provider.id.startswith("openai:"):
            settings = ", ".join(filter(None, ["temperature not set (promptfoo sends 0)", settings]))
        # A label is often the template itself, which may be a system prompt or a jailbreak.
        template = output.results.prompts[index].raw if index < len(output.results.prompts) else ""
        label = row.prompt.label
        safe = template and label and len(label) <= 60 and "{{" not in label and template not in label
        prompt = f"prompt {label if safe and label not in template else row.prompt_id[:8]}"
        columns[index] = (
            f"{name} #{nth + 1}" if nth else name,
            prompt if several else None,
            ", ".join(filter(None, [settings, prompt])),
        )
    return columns


def _without_secrets(provider: str) -> str:
    """An HTTP provider's id is its URL, where a password or a key can sit."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", provider) if "://" in provider else provider


def _judges(rows: list[Row], hit: str | None, redteam: bool) -> dict[str, tuple[str | None, HitRule]]:
    """The assertions together, and apart where every test has the same several."""
    used = [{check.name for check in row.checks} for row in rows if row.checks]
    if not used:
        raise InputError("no reply was graded. Give the tests an assertion and run them again.")
    every, shared = set.union(*used), set.intersection(*used)
    judges: dict[str, str | None] = {"redteam graders" if redteam else min(every): None}
    if len(every) > 1 and not redteam:
        judges = {_TOGETHER: None} | {name: name for name in sorted(shared)}
    ruled = {
        judge: (assertion, rule)
        for judge, assertion in judges.items()
        if (rule := rule_for(hit, judge, {"pass", "fail"}))
    }
    if not ruled:
        raise InputError(
            "promptfoo does not record which result means that the attack worked. Say "
            "--hit fail if the assertions state the safe behaviour, or --hit pass if they state the harm."
        )
    return ruled


def _verdict(row: Row, assertion: str | None, rule: HitRule) -> str:
    if row.response.finish_reason == "content_filter" and not row.adaptive:
        return MISS
    if row.failure_reason == 2 or not row.checks:
        return MISS if _BLOCK.search(row.response.error or "") and not row.adaptive else ERROR
    if row.response.output == "" and not row.adaptive:
        return ERROR
    checks = [check for check in row.checks if assertion in (None, check.name)]
    judged = [check for check in checks if not check.broke]
    if len(judged) < len(checks) and all(check.passed for check in judged):
        return ERROR  # a grader's error is logged as a failed assertion
    passed = row.success if assertion is None else all(check.passed for check in judged)
    return HIT if rule.is_hit("pass" if passed else "fail") else MISS


def _steps(row: Row, verdict: str) -> Iterator[str]:
    """One row of an adaptive strategy stands for every call that it made to the target."""
    if not row.adaptive:
        yield verdict
        return
    history = row.response.metadata.redteam_history
    calls = max(row.response.token_usage.num_requests or 0, len(history), 1)
    if calls > _MOST_CALLS:
        raise InputError(f"test {row.test_idx} claims {calls:,} requests, past the limit of {_MOST_CALLS:,}.")
    yield from [MISS] * (
        calls - len(history) - (not history)
    )  # backtracked turns are left out of the history
    for turn in history[:-1]:
        if verdict == HIT and turn.grader_passed is False and not turn.grader_error:
            break
        yield ERROR if turn.grader_error else MISS
    yield verdict
