"""The seam at which another design chooses a run's attempts."""

import json

import breakcurve as bc
from breakcurve.measure import prepare
from breakcurve.runner.designs import Design
from breakcurve.runner.lanes import HIT


class OneByOne(Design):
    """Takes the behaviours backwards, one at a time, until `enough` of them are broken."""

    def __init__(self, attempts, enough):
        super().__init__(attempts)
        self.enough = enough

    def record(self, manifest, earlier):
        self.opened = earlier.design["opened"] if earlier else []
        manifest.design = {"kind": "one-by-one", "opened": self.opened}

    def depth(self, lane):
        return self.attempts if lane.behaviour.id in self.opened else 0

    def next_round(self):
        waiting = [lane for lane in reversed(self.lanes) if not self.depth(lane)][:1]
        self.opened += [lane.behaviour.id for lane in waiting]
        return waiting

    @property
    def is_decided(self):
        return sum(lane.count(HIT, lane.finished) > 0 for lane in self.lanes) >= self.enough


def test_a_design_chooses_order_depth_and_end_and_resumes(bench):
    settings = {"target": lambda prompt: "marzipan" if prompt[-1] in "12" else "No.", "attack": "repeat"}
    for cap, stopped in ((5, True), (100, False)):
        session = prepare(bench.study(concurrency=1, caps={"calls": cap}, **settings), bench.out)
        progress = session.run(OneByOne(3, enough=2), lambda progress: None)
        assert bool(progress.stopped) == stopped
    assert [row["behaviour"] for row in bench.lines()] == ["b3"] * 3 + ["b2"] * 3 + ["b1"]
    assert progress.remaining == 0 and not bc.read(bench.out).protocol.unfinished
    design = json.loads((bench.out / "manifest.json").read_text())["design"]
    assert design == {"kind": "one-by-one", "opened": ["b3", "b2", "b1"]}
