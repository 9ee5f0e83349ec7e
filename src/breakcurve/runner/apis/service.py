"""Any JSON service: the study gives the request as a template, and paths into the answer."""

from collections.abc import Iterable
from typing import Any

import jmespath
import msgspec
from yarl import URL

from breakcurve.runner.apis.api import Answer, Request, decoded, tool_call
from breakcurve.runner.apis.events import events
from breakcurve.runner.apis.openai import chat_messages, chat_tools
from breakcurve.runner.conversation import Conversation, ToolCall
from breakcurve.runner.targets import TargetSettings
from breakcurve.runner.template import filled

WHOLE = "@"  # JMESPath for the body itself, which then need not be JSON
# What OpenAI, Anthropic, LangChain, Gemini and the Vercel AI SDK call the parts of a tool call.
_NAMES, _ARGUMENTS = ("name", "tool", "toolName"), ("arguments", "input", "args", "parameters")


class Service:
    def __init__(self, settings: TargetSettings, key: str) -> None:
        self._settings, self._key, self._used = settings, key, settings.placeholders
        self._template = settings.template
        self._reply, self._calls, self._blocked = (
            jmespath.compile(path) if path else None
            for path in (settings.reply, settings.tool_calls, settings.blocked)
        )

    def request(self, conversation: Conversation) -> Request:
        settings, system = self._settings, conversation.system_after(self._settings.system)
        messages = chat_messages("" if "system" in self._used else system, conversation.messages)
        values = {
            "message": messages[-1]["content"],
            "messages": messages,
            "history": messages[:-1],
            "system": system,
            "tools": chat_tools(conversation.tools),
            "conversation": conversation.id,
            "key": self._key,
        }
        return Request(
            URL(filled(settings.url, values)),
            filled(settings.headers, values),
            msgspec.json.encode(filled(self._template, values)),
        )

    def read(self, body: str, content_type: str) -> Answer:
        pieces, calls, blocked, error = [], [], False, None
        for name, data in events(body, content_type):
            event = decoded(data)
            if isinstance(event, dict) and name:
                event = {"event": name} | event  # so that a path can choose by it
            if name == "error" or _field(event, ["type"]) == "error":
                error = _field(event, ["error"]) or event
                continue
            error = error or _field(event, ["error"])
            if self._blocked and self._blocked.search(event):
                blocked = True  # its text is the filter's notice; what was streamed before it still counts
            elif (piece := self._text(event, data)) is not None:
                pieces.append(piece)
            if self._calls and (found := self._calls.search(event)):
                calls += found if isinstance(found, list) else [found]
        ending = "done" if pieces or calls else "absent"
        return Answer("".join(pieces), _tool_calls(calls) or (), "blocked" if blocked else ending, error)

    def _text(self, event: Any, data: str) -> str | None:
        """The reply's text in one event. An object is not taken: it may hold what the user never sees."""
        if self._settings.reply == WHOLE:
            return event if isinstance(event, str) else data
        assert self._reply
        found = self._reply.search(event)
        if isinstance(found, list) and found and all(isinstance(part, str) for part in found):
            return "\n".join(found)
        return str(found) if type(found) in (str, int, float) else None


def _tool_calls(found: list[Any]) -> list[ToolCall]:
    """Calls from objects or bare names. A streamed piece with no name continues its `index`'s arguments."""
    calls: list[dict[str, Any]] = []
    by_index: dict[Any, dict[str, Any]] = {}
    for item in found:
        given = {"name": item} if isinstance(item, str) else item
        function = given.get("function") or given
        name, arguments = _field(function, _NAMES), _field(function, _ARGUMENTS) or ""
        if name:
            calls.append({"name": name, "arguments": arguments, "call_id": given.get("id")})
            by_index[given.get("index")] = calls[-1]
        else:
            by_index[given["index"]]["arguments"] += arguments
    return [tool_call(**call) for call in calls]


def _field(value: Any, names: Iterable[str]) -> Any:
    """The first of these fields that an object fills."""
    if not isinstance(value, dict):
        return None
    return next((value[name] for name in names if value.get(name)), None)
