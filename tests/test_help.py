from pathlib import Path

import pytest

from breakcurve.cli.main import COMMANDS


def test_no_summary_is_cut_off_in_a_narrow_terminal(cli):
    listed = cli("--help", terminal_width=78).output.partition("Commands:")[2].strip().splitlines()
    assert [line.split()[0] for line in listed] == list(COMMANDS)
    assert not [line for line in listed if line.endswith("...")]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_an_example(cli, name):
    assert f"  breakcurve {name} " in cli(f"{name} --help").output


def test_the_demo_writes_a_report_on_the_real_example(cli):
    ran = cli("demo")
    assert ran.exit_code == 0 and "ASR@100" in ran.stdout and "simulat" not in ran.stdout
    assert "firm" in Path("breakcurve-example.html").read_text()
