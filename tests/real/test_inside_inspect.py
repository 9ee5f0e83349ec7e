"""The metric, early stopping and `read` inside the real Inspect."""

import os
import subprocess
from pathlib import Path

from tests.real.harnesses import python_with

ROOT = Path(__file__).parents[2]


def test_all_three_parts_work_in_inspect(tmp_path):
    python = python_with("inside-inspect", "inspect-ai pytest")
    # Installed afresh, as a user would have it: Inspect finds the metric by an entry point.
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"{ROOT}[inspect]"], check=True)
    env = os.environ | {"PYTHONPATH": "", "XDG_DATA_HOME": str(tmp_path)}
    tests = Path(__file__).with_name("inside_inspect.py")
    subprocess.run(
        [python, "-m", "pytest", "-q", "--noconftest", "--tb=short", "--show-capture=no", tests],
        env=env,
        check=True,
        timeout=1200,
    )
