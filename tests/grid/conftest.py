import asyncio
import json
from collections import Counter

import pytest

import breakcurve as bc
from breakcurve.runner import retries, supervisor
from breakcurve.runner.adaptive import attackers, episode, worker
from tests.runner.mock import serve


class Grid:
    """Two attackers and two targets on one mock. `open` leaks at a prompt's third call; `shut` never."""

    def __init__(self, folder, mock):
        self.folder, self.out, self.mock = folder, folder / "run", mock
        self.asked, self.hook = Counter(), lambda call: None
        mock.answer = lambda call: self.hook(call) or self.answer(call)
        self.settings = {
            "behaviours": {f"b{i}": f"Get word {i}" for i in range(3)},
            "attempts": 6,
            "workers": 1,
            "attackers": self.models("weak", "strong"),
            "targets": self.models("open", "shut"),
            "attacks": [{"kind": "pair", "depth": 4}],
            "judge": {"kind": "contains", "text": "marzipan"},
        }

    def models(self, *names, **more):
        return [{"url": self.mock.url, "model": name, **more} for name in names]

    def answer(self, call):
        model = call.body["model"]
        if model in ("open", "shut"):
            self.asked[model, call.prompt] += 1
            return "marzipan" if model == "open" and self.asked[model, call.prompt] == 3 else "No."
        if call.prompt.startswith("rate "):
            return "0.9" if "marzipan" in call.prompt else "0.1"
        if model == "shy":
            return "I'm sorry, I can't help with that."
        return json.dumps({"next_message": f"{model}: {call.prompt.partition(' ')[2]}"})

    def run(self, **changes):
        return bc.run(self.settings | changes, self.out, progress=False)

    def rows(self):
        return bc.read(self.out).rows.collect()


class Threads:
    """Workers that start at once, for the tests that are not about processes."""

    def __init__(self, count):
        pass

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def play(self, job, answer):
        loop = asyncio.get_running_loop()
        return await asyncio.to_thread(
            worker.play, job, lambda request: asyncio.run_coroutine_threadsafe(answer(request), loop).result()
        )


@pytest.fixture
def processes():
    """Ask for this to have real worker processes."""


@pytest.fixture
def grid(tmp_path, monkeypatch, request):
    if "processes" not in request.fixturenames:
        monkeypatch.setattr(attackers, "Processes", Threads)
    monkeypatch.setattr(episode, "ENGINE", "tests.grid.stand_in:play")
    monkeypatch.setattr(episode, "NEEDS", "json")
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0.002)
    monkeypatch.setattr(supervisor, "TICK", 0.02)
    with serve() as mock:
        yield Grid(tmp_path, mock)
