"""What every wire format provides, and the readings that they share."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from yarl import URL

from breakcurve.runner.conversation import Conversation, ToolCall

# Why a reply ended, by the names in the `openai` and `anthropic` packages and LiteLLM's table of them.
_ENDINGS = {
    "done": r"|stop|end_turn|stop_sequence|eos(_token)?|complete|tool_(calls?|use)|function_call|pause_turn",
    "cut": r"(model_)?length|max_tokens|model_context_window_exceeded",
    "blocked": r"content_filter.*|refusal|sensitive|guardrail_intervened|error_toxic"
    r"|(image_)?(safety|prohibited_content|recitation)|blocklist|spii",
    "broken": r"error|abort|network_error|insufficient_system_resource",
}
_ENDING = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _ENDINGS.items()), re.IGNORECASE)
_MOST_TOKENS = 10**9  # a larger count is a fault of the server's
_decode = json.JSONDecoder(strict=False).decode  # unlike msgspec, it takes half a surrogate pair and NaN


class Request(NamedTuple):
    url: URL
    headers: dict[str, str]
    body: bytes


class Answer(NamedTuple):
    """The body of a successful HTTP response."""

    text: str | None = None  # None when there is none
    tool_calls: Sequence[ToolCall] = ()
    ending: str = "done"  # or "cut" (at the token limit), "blocked", "broken", "unknown" or "absent"
    error: Any = None  # what the body says went wrong
    usage: tuple[int, int] | None = None  # tokens in and out
    refused: bool = False
    native: Any = None


class Api(Protocol):
    def request(self, conversation: Conversation) -> Request: ...

    def read(self, body: str, content_type: str) -> Answer:
        """Raises one of `MALFORMED` for a body that is in another format."""


MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


def decoded(text: str) -> Any:
    """The value of some JSON, or the text itself if it is not JSON."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return text


def ending_of(reason: object) -> str:
    known = _ENDING.fullmatch(str(reason or ""))
    return str(known.lastgroup) if known else "unknown"


def tool_call(name: object, arguments: Any, call_id: object) -> ToolCall:
    """A call whose arguments came as an object or as the JSON text of one."""
    value = decoded(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(value, dict | str):
        value = json.dumps(value) if value else {}
    return ToolCall(str(name or ""), value or {}, str(call_id or ""))


def token_count(usage: Any, name: str) -> int:
    """A count in a `usage` object, or 0 where it is missing or makes no sense."""
    given = usage.get(name, 0) if isinstance(usage, dict) else 0
    try:
        count = int(given)
    except (TypeError, ValueError, OverflowError):
        return 0
    return count if 0 <= count <= _MOST_TOKENS else 0


def api_url(base: str, path: str) -> URL:
    """The address of an API's method, from a base that may lack the version or hold the method."""
    url = URL(base)
    root = url.path.rstrip("/").removesuffix(path) or "/v1"
    return url.with_path(root + path).with_query(url.query)
