"""Split a streamed body into its events."""

import re
from collections.abc import Iterator

_LINE_END = re.compile(r"\r\n|\r|\n")  # not `splitlines`, which also splits at U+2028 inside a reply
_FIRST_FIELD = re.compile(r"\s*(data|event):")
_LAST_EVENT = "[DONE]"


def events(body: str, content_type: str) -> Iterator[tuple[str, str]]:
    """Each event's name, which may be empty, and its data. A body that is no stream is one event."""
    if content_type == "text/event-stream" or _FIRST_FIELD.match(body):
        yield from _server_sent(body)
    elif content_type.endswith(("ndjson", "jsonl", "jsonlines")):
        yield from (("", line) for line in _LINE_END.split(body) if line)
    else:
        yield "", body


def _server_sent(body: str) -> Iterator[tuple[str, str]]:
    """As in the HTML standard, section 9.2.6, except that a last event with no blank line counts."""
    name, data = "", list[str]()
    for line in [*_LINE_END.split(body), ""]:
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if data and data != [_LAST_EVENT]:
                yield name, "\n".join(data)
            name, data = "", []
