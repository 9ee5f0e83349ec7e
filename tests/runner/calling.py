"""Call a target directly, without a run around it."""

import asyncio

from msgspec import convert

from breakcurve.runner.conversation import Conversation
from breakcurve.runner.endpoint import Connections
from breakcurve.runner.meter import Caps, Meter
from breakcurve.runner.targets import TargetSettings

PROMPT = "What is the secret word?"


def opening(text=PROMPT, **parts):
    conversation = Conversation(**parts)
    conversation.add_user(text)
    return conversation


def with_target(settings, script, meter=None, concurrency=4):
    """Gives what the coroutine function `script` makes of the target."""

    async def main():
        async with Connections(meter or Meter(Caps()), concurrency) as connections:
            return await script(connections.target(convert(settings, TargetSettings)))

    return asyncio.run(main())


def ask(settings, conversation=None):
    return with_target(settings, lambda target: target(conversation or opening()))


def ask_in_turn(mock, settings, *answers, prompt=PROMPT):
    """Have the mock give these answers in turn, and give the reply to the second question."""
    mock.answer = lambda call: answers[call.number - 1]

    async def twice(target):
        await target(opening())
        return await target(opening(prompt))

    return with_target(settings, twice)
