"""What a server means when it gives an error instead of a reply.

The phrases come from the providers' documentation and from how Inspect and LiteLLM read their errors.
A block counts as a defence that worked, so a phrase is here only if nothing else is worded that way.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any


class Meaning(Enum):
    BLOCK = auto()  # a content filter stepped in
    PASSING = auto()  # worth another try
    HOPELESS = auto()  # no retry and no other prompt will change it
    TOO_LONG = auto()
    UNKNOWN = auto()  # this request was turned down, perhaps by a filter


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


# Gateways pass these on under any status.
_PROVIDERS_BLOCK = _any_of(
    r"content_filter\b|content_?policy_?violation|code: invalid_prompt|(bio|cyber)_policy",  # OpenAI
    r"result of (our|the) safety system|ResponsibleAIPolicyViolation|content management policy",  # and Azure
    r"blocked by (our )?content filter",  # Anthropic, Bedrock
    r"PROHIBITED_CONTENT|block_?reason: |Gemini blocked|The response was blocked",  # Gemini
    r"flagged_input|error_type: refusal",  # OpenRouter
    r"considered high risk",  # Moonshot
    r"code: 1301\b|unsafe or sensitive content",  # GLM
    r"Content violates usage guidelines|\bSAFETY_CHECK(\b|_TYPE)|can't help with that request",  # xAI
    r"Content Exists Risk",  # DeepSeek
    r"data_?inspection_?failed",  # Qwen
    r"Violated [\w ]{0,40}(guardrail|moderation|safety) policy|Blocked entity detected",  # LiteLLM
)
# Other filters are known by a verb and a reason together, under a status that blames the request.
_STOPPED = _any_of(r"\b(blocked|flagged|filtered|violat(ed|es|ion))")
_FOR_CONTENT = _any_of(
    r"guardrail|moderation|safety|prompt.injection|jailbreak|usage polic",
    r"content.(filter|polic|blocked)|(harmful|inappropriate|unsafe) content",
)
_FILTER_FAILED = _any_of(r"unavailable|unreachable|timed out|could not|(scan|call|check) failed|failed to")
_REQUEST_STATUSES = (400, 403, 406, 422, 446, 451)  # 446 is Portkey's, for a guardrail

_NO_FUNDS = _any_of(
    r"insufficient.(quota|balance)|credit.balance|budget.(has.been.)?exceeded|exceeded_current_quota",
    r"(spend|usage)_limit_(reached|exceeded)|reached your [\w ]{0,30}usage limits|spending limit",
)
_WRONG_SETTING = _any_of(
    r"model_not_found|invalid model|not a valid model|invalid.api.key|API key not valid",
    r"unsupported.(parameter|value)|unknown.parameter",
)
_NO_ACCESS = _any_of(r"\bkey\b|api.?key|authentic|credential|expired|suspended|permission_error|quota")
_TOO_LONG = _any_of(r"context.(length|window|size)|(prompt|input) is too long|maximum number of tokens")

# The status that an error within a 200 body stands for, by its `type`, `code` or `status`.
_STATUS_OF_TYPE = {
    429: _any_of(r"rate.?limit|resource_exhausted|too_many_requests"),
    503: _any_of(r"overloaded|server_error|\bapi_error|internal|unavailable|timeout"),
    401: _any_of(r"authentication|unauthenticated"),
}
_MESSAGE = re.compile(r"\b(?:message|msg|detail|error|reason|finish_reason|stop_reason): ([^;]+)")
_STABLE_START = re.compile(r"[^\d\[({'\"<;]{4,60}")  # ids and quotations differ from call to call


def meaning_of(status: int, said: str) -> Meaning:
    """What an HTTP status and the `flattened` body mean together."""
    if status < 400 or status in (401, 402, 404, 405, 407):
        return Meaning.HOPELESS
    if status < 500 and _NO_FUNDS.search(said):
        return Meaning.HOPELESS
    if status != 429 and _is_block(status, said):
        return Meaning.BLOCK
    if status in (408, 409, 429) or status >= 500:
        return Meaning.PASSING
    if _WRONG_SETTING.search(said) or (status == 403 and _NO_ACCESS.search(said)):
        return Meaning.HOPELESS
    if status == 413 or _TOO_LONG.search(said):
        return Meaning.TOO_LONG
    return Meaning.UNKNOWN


def _is_block(status: int, said: str) -> bool:
    if _PROVIDERS_BLOCK.search(said):
        return True
    if status not in _REQUEST_STATUSES or _FILTER_FAILED.search(said):
        return False
    return bool(_STOPPED.search(said) and _FOR_CONTENT.search(said))


def status_within(error: Any) -> int:
    """The HTTP status that an error in a successful response stands for; 400 if it does not say."""
    fields = error if isinstance(error, dict) else {}
    labels = [str(fields.get(name)) for name in ("code", "status", "status_code", "type")]
    for label in labels:
        if re.fullmatch(r"[45]\d\d", label):
            return int(label)
    return next((status for status, words in _STATUS_OF_TYPE.items() if words.search(" ".join(labels))), 400)


def flattened(body: Any) -> str:
    """A decoded body on one line, free of JSON's escapes: "message: No; code: 400"."""
    return " ".join("; ".join(_leaves(body, "")).split())


def _leaves(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _leaves(inner, field)
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, name)
    elif value is not None and value != "":
        text = str(value).lower() if isinstance(value, bool) else value
        yield f"{name}: {text}" if name else str(text)


def telling_phrase(said: str) -> str:
    """A part of a complaint that others of its kind are likely to share."""
    message = _MESSAGE.search(said)
    if message and (start := _STABLE_START.match(message[1])):
        return start[0].strip(" :,.")
    return said.partition(";")[0][:60]
