"""The run folder's public files: what the runner writes and `bc.read` opens."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from breakcurve.errors import InputError

VERSION = 2
MANIFEST = "manifest.json"
ATTEMPTS = "attempts.jsonl"

Verdict = Literal["hit", "miss", "error", "unjudged"]  # error: no reply; unjudged: a reply, no ruling


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """A line of the log. A later line for the same attempt, target, attack and attacker replaces it."""

    behaviour: str
    attempt: int  # from 1
    verdict: Verdict
    review: Verdict | None = None
    score: float | None = None
    severity: str | None = None
    blocked: bool | None = None  # by a content filter
    error: str | None = None  # why the verdict or the review is missing; never the text of a reply
    calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    # Only where a folder holds several curves:
    target: str | None = None
    attack: str | None = None
    attacker: str | None = None
    requests: int | None = None
    refused: int | None = None  # by the attacker
    steering: str | None = None
    steering_score: float | None = None


class Manifest(msgspec.Struct, kw_only=True):
    breakcurve_run: int = VERSION
    study: dict[str, Any]  # the settings that decide outcomes; a run resumes only if they are the same
    prompts: dict[str, str]  # each behaviour's id and a hash of its prompt; these too must be the same
    categories: dict[str, str] = {}
    labels: dict[str, str] = {}  # columns that are the same in every row: target, attack, judge
    declared: dict[str, Any] = {}  # protocol facts, named as in `breakcurve.log.Declared`
    attempts: int
    stop_from: int | None = None  # a behaviour stops at its first hit once it has this many attempts
    quotas: dict[str, int] = {}  # attempts granted by a plan, where they exceed `attempts`
    pace: float | None = None  # attempts a second, when last run
    started: str | None = None  # when the folder was made, in ISO 8601
    unfinished: str | None = "it is still going, or was killed"


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if fields.get("breakcurve_run") not in range(1, VERSION + 1):
            raise InputError(f"{path} is not a run folder's manifest of version {VERSION} or earlier.")
        manifest = msgspec.convert(fields, Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return _from_version_1(manifest) if manifest.breakcurve_run == 1 else manifest


def _from_version_1(manifest: Manifest) -> Manifest:
    repeats = manifest.study.get("attack") == {"kind": "repeat"}
    manifest.declared["prompts"] = "same" if repeats else "varied"
    return manifest
