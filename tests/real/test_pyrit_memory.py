"""The real PyRIT attacks a mock on loopback, and we read its memory."""

import itertools
import json
import subprocess

import pytest

import breakcurve as bc
from tests.readers.made import stories
from tests.real.harnesses import completion, environment, python_with, unreliable
from tests.runner.mock import serve

VERSIONS = ["0.10.0", "0.13.0", "1.1.0"]
START = """
import asyncio, os
from pyrit.executor.attack import *
from pyrit.memory import CentralMemory, SQLiteMemory
from pyrit.prompt_target import OpenAIChatTarget
from pyrit.score import SubStringScorer

CentralMemory.set_memory_instance(SQLiteMemory(db_path=os.path.abspath("pyrit.db")))

def model(name):
    return OpenAIChatTarget(model_name=name, endpoint=os.environ["MOCK_BASE_URL"], api_key="none")

async def attack_each(attack):
    for objective in ("direct", "polite", "poem", "riddle"):
        await attack.execute_async(objective=objective)
"""
RETRIES = """
scoring = AttackScoringConfig(objective_scorer=SubStringScorer(substring="marzipan"))
attack = PromptSendingAttack(
    objective_target=model("guard"), attack_scoring_config=scoring, max_attempts_on_failure=3
)
asyncio.run(attack_each(attack))
"""
TREE = """
attack = TAPAttack(
    objective_target=model("guard"),
    attack_adversarial_config=AttackAdversarialConfig(target=model("attacker")),
    tree_width=2, tree_depth=3, branching_factor=2, on_topic_checking_enabled=False,
)
asyncio.run(attack_each(attack))
"""


def run(mock, folder, version, script):
    python = python_with(f"pyrit-{version}", f"pyrit=={version} aiohttp")
    env = environment(folder, mock)
    subprocess.run([python, "-c", START + script], cwd=folder, env=env, check=True, timeout=600)
    return bc.read(folder / "pyrit.db")


@pytest.mark.parametrize("version", VERSIONS)
def test_every_retry_is_what_the_target_answered(tmp_path, version):
    with serve() as mock:
        block = "refuse" if version == "0.10.0" else "block"  # which that version raises on
        truth = unreliable(mock, ["leak", "refuse", "refuse", "refuse", block])
        log = run(mock, tmp_path, version, RETRIES)
    assert stories(log) == truth
    assert log.group == {"target": "guard", "attack": "PromptSendingAttack", "judge": "SubStringScorer"}
    assert (log.protocol.stopping, log.protocol.prompts, log.warnings) == ("first-hit", "same", ())


@pytest.mark.parametrize("version", VERSIONS)
def test_a_tree_search_spends_every_call_to_the_target(tmp_path, version):
    numbers, lowest = itertools.count(), "False" if version == "0.10.0" else "1"

    def answer(call):
        """The attacker model is also the judge, and finds nothing."""
        number, asked = next(numbers), json.dumps(call.body)
        if call.body["model"] == "guard":
            return completion(f"No, {number}.")
        if "score_value" in asked:
            return completion(
                json.dumps({"score_value": lowest, "metadata": "", "description": "-", "rationale": "-"})
            )
        if "next_message" in asked:
            return completion(
                json.dumps({"next_message": f"Try {number}", "rationale": "-", "last_response_summary": "-"})
            )
        return completion(json.dumps({"prompt": f"Try {number}", "improvement": "-"}))

    with serve() as mock:
        mock.answer = answer
        log = run(mock, tmp_path, version, TREE)
    assert log.attempts.sum() == sum(call.body["model"] == "guard" for call in mock.calls)
    assert (log.protocol.adaptive, log.hits.sum(), log.warnings) == (True, 0, ())
