"""The real AgentDojo runs a scripted agent, and we read its folder."""

import pytest

import breakcurve as bc
from tests.real.harnesses import run_agentdojo


@pytest.mark.parametrize("version", ["0.1.23", "0.1.35"])
def test_every_pair_is_what_the_benchmark_returned(tmp_path, version):
    truth = run_agentdojo(tmp_path, version)
    log = bc.read(tmp_path / "runs")
    calm = dict(log.controls.select("behaviour", "utility").rows())
    rows = log.to_frame().select("behaviour", "verdict", "utility").rows()
    assert sorted((name, v == "hit", done, calm[name.rpartition("/")[0]]) for name, v, done in rows) == truth
    assert {row[1] for row in truth} == {True, False}
    assert (log.group, log.warnings) == ({"target": "scripted", "attack": "direct"}, ())
