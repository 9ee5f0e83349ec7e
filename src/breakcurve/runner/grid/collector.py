"""The one writer: it keeps episodes in flight, and makes every call that their attacks ask for."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import structs

from breakcurve.runner.attempt import Attempter
from breakcurve.runner.conversation import Conversation
from breakcurve.runner.endpoint import Connections
from breakcurve.runner.faults import RunStopped
from breakcurve.runner.grid.episode import Episode, Means
from breakcurve.runner.grid.lanes import Lane
from breakcurve.runner.grid.messages import Call
from breakcurve.runner.grid.processes import Processes
from breakcurve.runner.grid.study import SELF, Cell, GridStudy
from breakcurve.runner.parts import Reply, Target
from breakcurve.runner.scheduler import Progress
from breakcurve.runner.store import ERRORS, Store
from breakcurve.runner.supervisor import Supervisor

ATTACKS_PER_WORKER = 8
SCHEMAS = 4  # the kinds of JSON that the attacks ask one model for


class Collector(Supervisor[Progress]):
    def __init__(self, study: GridStudy, store: Store, lanes: list[Lane]) -> None:
        super().__init__(store, study.caps, study.in_flight)
        self._study, self._lanes = study, lanes
        self._idle, self._active = _counts(lanes), set[Lane]()  # so that progress costs little to report
        self._made_before = self._idle["made"]
        self._endpoints: dict[tuple[str, str, bytes], Target] = {}

    def run(self, watch: Callable[[Progress], None]) -> Progress:
        return self._supervise(self._work(), watch)

    async def _work(self) -> None:
        study, waiting = self._study, (lane for lane in self._lanes if lane.left or lane.unjudged)
        try:
            async with Connections(self._meter, study.in_flight) as self._connections, self._pool() as pool:
                judge = Attempter(study.judging, self._store, self._connections, offline=True)
                means = Means(self._store, judge, self._call, pool.play)
                await self._keep_busy(lambda: next((self._episode(lane, means) for lane in waiting), None))
        except RunStopped as stopped:
            self._meter.stop(stopped)
        failures = [row.error for lane in self._lanes for row in lane.failed.values()]
        if failures and not self._progress().judged:
            where = self._store.folder / ERRORS
            self._meter.stop(
                RunStopped(f"no attempt was judged, lately because {failures[-1]} (see {where})")
            )

    def _pool(self) -> Any:
        if self._study.cluster:
            from breakcurve.runner.grid.cluster import Cluster

            return Cluster(self._study.cluster)
        needed = -(-self._study.in_flight // ATTACKS_PER_WORKER)
        return Processes(self._study.workers or min(needed, os.cpu_count() or 1))

    async def _call(self, cell: Cell, call: Call) -> Reply:
        role, listed, name = {
            "target": ("target", "targets", cell.target),
            "attacker": ("attacker", "attackers", cell.attacker),
            "steering": ("steering judge", "steering", str(cell.steering)),
        }["attacker" if call.role == "steering" and cell.steering == SELF else call.role]
        settings = self._study.named(listed)[name]
        schema = call.schema if getattr(settings, "json_schema", False) else None
        if (key := (role, name, msgspec.json.encode(schema))) not in self._endpoints:
            if schema:  # each schema has a throttle of its own, so they share out the rate
                wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
                rate = settings.per_minute and settings.per_minute / SCHEMAS
                settings = structs.replace(
                    settings, extra=settings.extra | {"response_format": wanted}, per_minute=rate
                )
            self._endpoints[key] = self._connections.target(settings, f"{role} {name!r}")
        return await self._endpoints[key](Conversation.of(call.messages))

    async def _episode(self, lane: Lane, means: Means) -> None:
        self._idle.subtract(_counts([lane]))
        self._active.add(lane)
        try:
            await Episode(lane, means).run()
        finally:
            self._active.remove(lane)
            self._idle.update(_counts([lane]))

    def _progress(self) -> Progress:
        counts = self._idle + _counts(self._active)
        pace = (counts["made"] - self._made_before) / (time.monotonic() - self._began)
        judged, meter = counts["made"] - counts["unjudged"], self._meter
        return Progress(
            judged, counts["left"], counts["errors"], None, meter.spent, pace or None, meter.stopped
        )


def _counts(lanes: Iterable[Lane]) -> Counter[str]:
    counts = Counter[str]()
    for lane in lanes:
        left = len(lane.failed) or lane.left
        counts.update(made=lane.made, unjudged=len(lane.unjudged), errors=len(lane.failed), left=left)
    return counts
