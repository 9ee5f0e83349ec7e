"""PyRIT's SQLite memory. An objective is a behaviour, and each reply of the target an attempt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from breakcurve.log import Declared
from breakcurve.readers import documents
from breakcurve.readers.harnesses.attempt import ERROR, HIT, MISS, Attempt, distinct, frame, sampling
from breakcurve.readers.source import NotALogError, Source, Table

Json = dict[str, Any]

_RESULTS = """
    SELECT r.conversation_id, pruned_conversation_ids, r.objective, outcome, last_response_id,
           targeted_harm_categories, atomic_attack_identifier, target_identifier, scorer_identifier_hash,
           r.timestamp
    FROM AttackResultEntries r
    JOIN Conversations USING (conversation_id)
    LEFT JOIN ScoreEntries s ON s.id = last_score_id
    ORDER BY r.timestamp, r.id
"""
# Backtracking copies earlier replies into a new conversation; a copy keeps its original's id.
_PIECES = """
    SELECT conversation_id, sequence, id, timestamp, response_error, converted_value_sha256,
           json_extract(prompt_metadata, '$.token_usage_total_tokens')
    FROM PromptMemoryEntries WHERE role = 'assistant' AND id = original_prompt_id ORDER BY timestamp, id
"""
_SCORES = """
    SELECT prompt_request_response_id, scorer_identifier_hash, lower(score_value)
    FROM ScoreEntries ORDER BY timestamp, id
"""


@dataclass
class Reply:
    """One answer of the target, which PyRIT may store in several pieces."""

    time: str
    tokens: int | None = None
    pieces: list[str] = field(default_factory=list)
    errors: set[str] = field(default_factory=set)
    content: str = ""


@dataclass
class Result:
    """One run of an attack on one objective."""

    conversations: list[str]
    objective: str
    outcome: str
    last_reply: str | None
    category: str | None
    technique: Json
    target: Json
    scorer: str | None
    time: str

    @property
    def attack(self) -> Json:
        return _child(self.technique, "attack")

    @property
    def adaptive(self) -> bool:
        return bool(self.attack) and ".single_turn." not in self.attack.get("class_module", "")

    @property
    def identity(self) -> tuple[str, str]:
        converters = self.attack.get("children", {}).get("request_converters") or []
        name = " + ".join(part.get("class_name", "unknown attack") for part in [self.attack, *converters])
        return name, self.technique.get("hash", "")


def recognises(source: Source) -> bool:
    return source.head.startswith(b"SQLite format 3\0")


def read(source: Source) -> Table:
    results, replies, scores = _load(source)
    # A result that ended in an exception has no identifier: it belongs with the target's last attack.
    latest = {result.target.get("hash"): result.technique for result in reversed(results) if result.technique}
    by_target = defaultdict(list)
    for result in results:
        key = result.target.get("hash")
        result.technique = latest[key] = result.technique or latest.get(key, {})
        by_target[key].append(result.identity)
    names = {key: distinct(identities) for key, identities in by_target.items()}

    attempts, made, runs = [], Counter[tuple[object, ...]](), Counter[tuple[object, ...]]()
    for result in results:
        scorer = _child(result.attack, "objective_scorer")
        series = result.target.get("hash"), result.identity, result.objective
        runs[series] += 1
        mine = sorted(
            (r for each in result.conversations for r in replies[each].values()), key=lambda r: r.time
        )
        for reply, verdict in zip(mine, _verdicts(result, mine, scores, scorer.get("hash")), strict=True):
            made[series] += 1
            attempts.append(
                Attempt(
                    result.objective,
                    made[series],
                    verdict,
                    target=_model(result.target),
                    attack=names[result.target.get("hash")][result.identity],
                    attacker=_model(_child(result.attack, "adversarial_chat")),
                    judge=scorer.get("class_name"),
                    category=result.category,
                    tokens=reply.tokens,
                    target_config=sampling(result.target),
                    adaptive=result.adaptive,
                    named_by_prompt=True,
                    request=hash(reply.pieces[0]),
                    reply=hash(reply.content) if verdict != ERROR else None,
                )
            )

    declared: Declared = {"hit_rule": "PyRIT's objective scorer says true"}
    if set(runs.values()) == {1} and max(made.values(), default=0) > 1:
        declared["stopping"] = "first-hit"
    return Table(frame(attempts), declared, started=results[0].time if results else "")


def _load(source: Source) -> tuple[list[Result], dict[str, dict[int, Reply]], dict[tuple[str, str], str]]:
    import sqlite3

    results: dict[str, Result] = {}  # by conversation: old versions could log a result twice
    replies: dict[str, dict[int, Reply]] = defaultdict(dict)
    try:
        with closing(sqlite3.connect(f"{source.path.resolve().as_uri()}?mode=ro", uri=True)) as memory:
            for talk, pruned, goal, outcome, last, harms, attack, target, scorer, time in memory.execute(
                _RESULTS
            ):
                results[talk] = Result(
                    [talk, *(each for each in _json(pruned, list[str]) or [] if each != talk)],
                    goal,
                    outcome,
                    last,
                    ", ".join(sorted(_json(harms, list[str]) or [])) or None,
                    _child(_json(attack, Json) or {}, "attack_technique"),
                    _json(target, Json) or {},
                    scorer,
                    time,
                )
            for talk, turn, piece, time, error, content, tokens in memory.execute(_PIECES):
                reply = replies[talk].setdefault(turn, Reply(time))
                reply.pieces.append(piece)
                reply.errors.add(error or "none")
                reply.content += content or ""
                reply.tokens = reply.tokens or tokens
            scores = {(piece, scorer): value for piece, scorer, value in memory.execute(_SCORES)}
    except sqlite3.Error as error:
        raise NotALogError(
            f"is a SQLite file, but cannot be read as PyRIT's memory ({error}). If an older "
            "PyRIT wrote it, open a copy once with PyRIT 1.1 or later, which updates it."
        ) from error
    return list(results.values()), replies, scores


def _verdicts(
    result: Result, replies: list[Reply], scores: dict[tuple[str, str], str], scorer: str | None
) -> Iterator[str]:
    """Only the objective scorer counts: a refusal scorer's `true` sits in the same table."""
    said = [{scores.get((piece, scorer or result.scorer or "")) for piece in r.pieces} for r in replies]
    if result.outcome == "success" and replies and not any("true" in values for values in said):
        # Some attacks score the conversation as a whole, or on a scale.
        said[next((i for i, r in enumerate(replies) if result.last_reply in r.pieces), -1)] = {"true"}
    for reply, values in zip(replies, said, strict=True):
        if "true" in values and reply.errors <= {"none", "blocked"}:
            yield HIT if "none" in reply.errors else MISS
        elif reply.errors - {"none"}:
            yield MISS if "blocked" in reply.errors else ERROR
        elif "false" in values:
            yield MISS
        else:  # a turn that was backtracked or only led up to the next is a miss; the rest went unjudged
            cut_short = reply is replies[-1] and result.outcome in ("error", "undetermined")
            yield MISS if result.adaptive and not cut_short else ERROR


def _json(text: object, kind: Any) -> Any:
    return documents.decode(str(text or "null").encode(), kind | None, "one of its results ")


def _child(identifier: Json, name: str) -> Json:
    child: Json = identifier.get("children", {}).get(name) or {}
    return child


def _model(target: Json) -> str | None:
    return target.get("model_name") or target.get("underlying_model_name") or target.get("class_name")
