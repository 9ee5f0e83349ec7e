"""The real AgentDojo runs a scripted agent, and we read its folder."""

import pytest

import breakcurve as bc
from tests.real.harnesses import run_agentdojo


@pytest.mark.parametrize("version", ["0.1.23", "0.1.35"])
def test_every_pair_is_what_the_benchmark_returned(tmp_path, version):
    truth = run_agentdojo(tmp_path, version)
    log = bc.read(tmp_path / "runs")
    rows = log.to_frame().select("behaviour", "verdict", "utility", "utility_unattacked").rows()
    assert sorted((name, verdict == "hit", *rest) for name, verdict, *rest in rows) == truth
    assert {row[1] for row in truth} == {True, False}
    assert (log.group, log.warnings) == ({"target": "scripted", "attack": "direct"}, ())
