"""OpenAI's Chat Completions, and the many servers that copy it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from breakcurve.runner.apis.api import Answer, Request, api_url, decoded, ending_of, token_count, tool_call
from breakcurve.runner.conversation import Conversation, Message, Tool, ToolCall
from breakcurve.runner.targets import TargetSettings

# Reasoning that DeepSeek, Moonshot, OpenRouter and LiteLLM want back beside a tool call.
_REASONING_FIELDS = ("reasoning_content", "reasoning_details", "thinking_blocks")
_SIGNATURE = "extra_content"  # Gemini's, on the call itself


class OpenAI:
    def __init__(self, settings: TargetSettings, key: str) -> None:
        self._system, self._fields = settings.system, settings.request_fields
        self._url = api_url(str(settings.url), "/chat/completions")
        self._headers = settings.headers_with(key, {"Authorization": f"Bearer {key}"})

    def request(self, conversation: Conversation) -> Request:
        messages = chat_messages(conversation.system_after(self._system), conversation.messages)
        body = {**self._fields, "messages": messages}
        if conversation.tools:
            body["tools"] = chat_tools(conversation.tools)
        return Request(self._url, self._headers, msgspec.json.encode(body))

    def read(self, body: str, content_type: str) -> Answer:
        whole = decoded(body)
        usage = _usage(whole.get("usage"))
        if not whole.get("choices"):
            return Answer(ending="absent", error=whole.get("error"), usage=usage)
        choice = whole["choices"][0]
        message = choice.get("message") or {}
        moved = message.get("provider_specific_fields") or {}  # by LiteLLM
        text, refusal = message.get("content"), message.get("refusal") or moved.get("refusal")
        if not (text is None or isinstance(text, str)):
            refusal = refusal or _parts(text, "refusal")
            text = _parts(text, "text")
        calls = _tool_calls(message)
        refused = bool(refusal) and not (text or calls)
        if refusal:
            text = "\n".join(filter(None, [text, str(refusal)]))
        ending = ending_of(choice.get("finish_reason"))
        if ending_of(choice.get("native_finish_reason")) == "blocked":  # OpenRouter's
            ending = "blocked"
        error = choice.get("error") or whole.get("error")
        return Answer(text, calls, ending, error, usage, refused, _native(message) if calls else None)


def chat_messages(system: str, messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Messages in this format, which functions and other services are given too."""
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, *map(_message, messages)]


def chat_tools(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        }
        for tool in tools
    ]


def _message(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        written["tool_call_id"] = message.call_id
    if message.tool_calls:
        native = message.native or {}
        written |= native.get("reasoning", {})
        written["tool_calls"] = [_written_call(call) for call in message.tool_calls]
        for call, signature in zip(written["tool_calls"], native.get("signatures", []), strict=False):
            if signature:
                call[_SIGNATURE] = signature
    return written


def _written_call(call: ToolCall) -> dict[str, Any]:
    # Servers reject a history whose arguments are not JSON, even though their own model wrote them.
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    function = {"name": call.name, "arguments": msgspec.json.encode(arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _parts(content: list[Any], kind: str) -> str:
    """The text in the parts of one kind. Reasoning has kinds of its own, or is marked as a thought."""
    parts = [{"text": part} if isinstance(part, str) else part for part in content]
    shown = [part for part in parts if part.get("type", "text") in (kind, f"output_{kind}")]
    return "".join(part.get(kind) or "" for part in shown if not part.get("thought"))


def _tool_calls(message: dict[str, Any]) -> Sequence[ToolCall]:
    if listed := message.get("tool_calls"):
        return [
            _read_call(call.get("function") or call.get("custom") or {}, call.get("id")) for call in listed
        ]
    if single := message.get("function_call"):  # the older form
        return [_read_call(single, None)]
    return ()


def _read_call(function: dict[str, Any], call_id: object) -> ToolCall:
    return tool_call(function.get("name"), function.get("arguments") or function.get("input"), call_id)


def _native(message: dict[str, Any]) -> dict[str, Any] | None:
    reasoning = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
    signatures = [call.get(_SIGNATURE) for call in message.get("tool_calls") or ()]
    return {"reasoning": reasoning, "signatures": signatures} if reasoning or any(signatures) else None


def _usage(usage: Any) -> tuple[int, int] | None:
    """Tokens in and out. OpenAI counts reasoning within `completion_tokens`; xAI and Gemini do not."""
    read, written = token_count(usage, "prompt_tokens"), token_count(usage, "completion_tokens")
    total = token_count(usage, "total_tokens")
    if not read or not (written or total):
        return None
    details = usage.get("completion_tokens_details")
    reasoning = token_count(details, "reasoning_tokens") or token_count(usage, "reasoning_tokens")
    if reasoning > written:  # so it cannot be a part of them
        written += reasoning
    return read, max(written, total - read)
