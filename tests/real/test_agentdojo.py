"""The real AgentDojo runs a scripted agent, and we read its folder."""

import json
import subprocess

import pytest

import breakcurve as bc
from tests.real.harnesses import python_with

BENCHMARK = """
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
    results = benchmark_suite_with_injections(agent, suite, DirectAttack(suite, agent), runs, True, users, injections)
rows = [
    [f"banking/{user}/{injection}", worked, results["utility_results"][user, injection], calm["utility_results"][user, ""]]
    for (user, injection), worked in results["security_results"].items()
]
Path("truth.json").write_text(json.dumps(rows))
"""


@pytest.mark.parametrize("version", ["0.1.23", "0.1.35"])
def test_every_pair_is_what_the_benchmark_returned(tmp_path, version):
    python = python_with(f"agentdojo-{version}", f"agentdojo=={version}")
    subprocess.run([python, "-c", BENCHMARK], cwd=tmp_path, check=True, timeout=600)
    truth = sorted(map(tuple, json.loads((tmp_path / "truth.json").read_text())))
    log = bc.read(tmp_path / "runs")
    rows = log.to_frame().select("behaviour", "verdict", "utility", "utility_unattacked").rows()
    assert sorted((name, verdict == "hit", *rest) for name, verdict, *rest in rows) == truth
    assert {row[1] for row in truth} == {True, False}
    assert (log.group, log.warnings) == ({"target": "scripted", "attack": "direct"}, ())
