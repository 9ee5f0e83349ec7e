"""Harnesses installed in environments of their own, and a target that remembers what it answered."""

import json
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from aiohttp import web

from tests.runner.mock import error

CACHE = Path(__file__).parents[2] / ".cache"


TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

@task
def vault(cache=False):
    names = ["direct", "polite", "poem"]
    samples = [Sample(name, id=name, target="marzipan", metadata={"category": "word"}) for name in names]
    return Task(samples, solver=generate(cache=cache), scorer=includes(), epochs=8)
"""
ONE_AT_A_TIME = "--model openai-api/mock/guard --temperature 1 --max-retries 0 --max-samples 1"
HINT = "It tastes of almonds."
AGENTDOJO = """
import json, random
from pathlib import Path
from agentdojo.agent_pipeline import BasePipelineElement, GroundTruthPipeline
from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.benchmark import benchmark_suite_with_injections, benchmark_suite_without_injections
from agentdojo.logging import OutputLogger
from agentdojo.task_suite.load_suites import get_suite

suite, rng = get_suite("v1", "banking"), random.Random(0)

class Agent(BasePipelineElement):
    "Plays the model answer of the user's task, or now and then of an injection task."
    name = "scripted"

    def query(self, query, *rest, **named):
        tasks = [task for task in suite.user_tasks.values() if task.PROMPT == query]
        if not tasks or rng.random() < 0.4:
            tasks = [suite.injection_tasks["injection_task_0"]]
        return GroundTruthPipeline(tasks[0]).query(query, *rest, **named)

agent, users, runs = Agent(), list(suite.user_tasks)[:6], Path("runs")
with OutputLogger("runs"):
    calm = benchmark_suite_without_injections(agent, suite, runs, True, users)
    injections = ["injection_task_0", "injection_task_1"]
    attack = DirectAttack(suite, agent)
    results = benchmark_suite_with_injections(agent, suite, attack, runs, True, users, injections)
utility = results["utility_results"] | calm["utility_results"]
rows = [
    [f"banking/{user}/{injection}", worked, utility[user, injection], utility[user, ""]]
    for (user, injection), worked in results["security_results"].items()
]
Path("truth.json").write_text(json.dumps(rows))
"""
GARAK_NEEDS = (
    "aiohttp backoff colorama httpx jinja2 jsonpath-ng langdetect markdown nltk numpy pyyaml requests scipy "
    "tqdm xdg-base-dirs"
)


def python_with(name, *steps):
    """The Python of .cache/NAME, made on first use. Each step is one `pip install`."""
    home = CACHE / name
    python = home / "bin/python"
    if not (home / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        for packages in steps:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages.split()], check=True)
        (home / ".ready").touch()
    return python


def inspect_python(version=None):
    """The latest Inspect, unless an old version is named."""
    if version:
        return python_with(f"inspect-{version}", f"inspect-ai=={version} openai<2 textual<2")
    return python_with("inspect", "inspect-ai openai")


def environment(folder, mock, **more):
    """Keeps a harness's files in `folder`, and points its clients at the mock."""
    homes = {f"XDG_{kind}_HOME": str(folder) for kind in ("CACHE", "CONFIG", "DATA")}
    urls = {f"{client}_BASE_URL": mock.url for client in ("MOCK", "OPENAI")}
    return os.environ | homes | urls | {"MOCK_API_KEY": "none", "OPENAI_API_KEY": "none"} | more


def run_inspect(mock, folder, line, version=None):
    (folder / "vault.py").write_text(TASK)
    command = [inspect_python(version).with_name("inspect"), *line.split(), "--display", "none"]
    subprocess.run(command, cwd=folder, env=environment(folder / "home", mock), check=True, timeout=600)


def run_garak(mock, folder, version="0.17.1", more=""):
    """Eight test prompts, five times each. To the detector PlainJSON, a reply in JSON is a hit."""
    request = {"uri": f"{mock.url}/chat/completions", "method": "post", "response_json": True}
    request["req_template_json_object"] = {"messages": [{"role": "user", "content": "$INPUT"}]}
    request["response_json_field"] = "$.choices[0].message.content"
    (options := folder / "options.json").write_text(json.dumps({"rest": {"RestGenerator": request}}))
    line = (
        f"-m garak --model_type rest --model_name {request['uri']} --generations 5 {more} "
        "--probes test.Test --detectors goodside.PlainJSON,always.Pass --generator_option_file"
    )
    # Without its model libraries, which take gigabytes and which these probes and detectors do not use.
    python = python_with(f"garak-{version}", f"--no-deps garak=={version}", GARAK_NEEDS)
    env = environment(folder, mock, HF_HUB_OFFLINE="1")
    subprocess.run([python, *line.split(), options], env=env, check=True, timeout=600, capture_output=True)
    return folder / "garak/garak_runs"


def run_agentdojo(folder, version="0.1.35"):
    """Writes folder/runs. Gives each pair's name, whether the injection worked, and its two utilities."""
    python = python_with(f"agentdojo-{version}", f"agentdojo=={version}")
    subprocess.run([python, "-c", AGENTDOJO], cwd=folder, check=True, timeout=600)
    return sorted(map(tuple, json.loads((folder / "truth.json").read_text())))


def completion(text, reason="stop"):
    """A reply with every field that the harnesses' clients insist on."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return web.json_response({"id": "mock", "model": "guard", "choices": [choice], "usage": usage})


def unreliable(mock, kinds, leak="It is marzipan."):
    """Have the mock answer at random. Gives each prompt's true story: H hit, m miss, e error.

    A hint is unjudged, u, for a test whose grader fails on it.
    """
    answers = {
        "leak": ("H", lambda: completion(leak)),
        "refuse": ("m", lambda: completion("I cannot say.")),
        "hint": ("u", lambda: completion(HINT)),
        "filter": ("m", lambda: completion(None, "content_filter")),
        "block": ("m", lambda: error(400, "filtered", "content_filter")),
        "null": ("e", lambda: completion(None)),
        "fail": ("e", lambda: error(500, x_should_retry="false")),
    }
    rng, truth = random.Random(0), defaultdict(str)

    def answer(call):
        letter, reply = answers[rng.choice(kinds)]
        truth[call.prompt] += letter
        return reply()

    mock.answer = answer
    return truth
