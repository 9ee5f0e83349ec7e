"""The metric, early stopping and `read` inside the real Inspect."""

import os
import subprocess
import tomllib
from pathlib import Path

from tests.real.harnesses import python_with

ROOT = Path(__file__).parents[2]


def test_all_three_parts_work_in_inspect(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = tmp_path / "needs.txt"
    needs.write_text(
        "\n".join([*project["dependencies"], *project["optional-dependencies"]["inspect"], "pytest"])
    )
    python = python_with("inside-inspect", f"--requirement {needs}")
    env = os.environ | {"PYTHONPATH": str(ROOT / "src"), "XDG_DATA_HOME": str(tmp_path)}
    command = [python, "-m", "pytest", "-q", "--noconftest", Path(__file__).with_name("inside_inspect.py")]
    subprocess.run(command, env=env, check=True, timeout=1200)
