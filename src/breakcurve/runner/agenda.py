"""Which attempt is made next.

Attempts are numbered when they start, never when they finish, so a slow reply keeps its place.
"""

from array import array
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from breakcurve.folder_format import ATTEMPTS, Manifest, Row
from breakcurve.runner.parts import Behaviour
from breakcurve.runner.store import TRANSCRIPTS, Transcript, records

OPEN, ERROR, MISS, UNREVIEWED, HIT = range(5)
LOOKAHEAD = 10  # when stopping at a hit, one more attempt may be in flight for every ten that missed
ERROR_STREAK = 20  # errors in a row, after which a behaviour is set aside until the run resumes


class Lane:
    """One behaviour's attempts, at a byte each."""

    def __init__(self, behaviour: Behaviour, quota: int, stop_from: int | None) -> None:
        self.behaviour, self.quota, self.stop_from = behaviour, quota, stop_from
        self.states = bytearray()
        self.stored = array("q")  # where each attempt's paid reply lies in the transcripts, or -1
        self.started = 0  # attempts up to this one have started or finished
        self.finished = 0  # attempts up to this one have all finished
        self.first_hit: int | None = None
        self.streak = 0
        self.queued = False

    @property
    def limit(self) -> int:
        if self.stop_from and self.first_hit:
            return min(self.quota, max(self.first_hit, self.stop_from))
        return self.quota

    def ceiling(self, finished: int) -> int:
        """The last attempt that may be in flight when so many have finished."""
        return min(self.quota, max(self.stop_from or self.quota, finished + 1 + finished // LOOKAHEAD))

    def set(self, attempt: int, state: int) -> None:
        self.states.extend(bytes(max(0, attempt - len(self.states))))
        self.states[attempt - 1] = state
        if state == HIT:
            self.first_hit = min(self.first_hit or attempt, attempt)
        while self.finished < len(self.states) and (passed := self.states[self.finished]):
            self.finished += 1
            self.streak = self.streak + 1 if passed == ERROR else 0

    def next(self) -> int | None:
        """The next attempt never made, if it may start now."""
        while self.started < len(self.states) and self.states[self.started]:
            self.started += 1
        limit = min(self.limit, self.ceiling(self.finished))
        return self.started + 1 if self.started < limit and self.streak < ERROR_STREAK else None

    def count(self, *states: int) -> int:
        return sum(self.states.count(state, 0, self.limit) for state in states)

    def offset(self, attempt: int) -> int | None:
        return (
            self.stored[attempt - 1]
            if attempt <= len(self.stored) and self.stored[attempt - 1] >= 0
            else None
        )


class Agenda:
    """Round-robin over the behaviours, so that a run cut short is still even; then earlier errors."""

    def __init__(self, behaviours: Iterable[Behaviour], manifest: Manifest, folder: Path | None) -> None:
        """Pick up from what `folder` holds."""
        self.lanes = {
            b.id: Lane(b, max(manifest.attempts, manifest.quotas.get(b.id, 0)), manifest.stop_from)
            for b in behaviours
        }
        self.unreviewed: dict[tuple[str, int], Row] = {}
        self.verdicts = 0
        self._ready: deque[Lane] = deque()
        if folder:
            self._recall(folder)
        self._retries = deque(
            (lane, attempt)
            for lane in self.lanes.values()
            if lane.count(ERROR, UNREVIEWED)
            for attempt, state in enumerate(lane.states, 1)
            if state in (ERROR, UNREVIEWED)
        )
        self._ready.extend(sorted(self.lanes.values(), key=lambda lane: lane.finished))
        for lane in self._ready:
            lane.queued, lane.streak = True, 0

    def _recall(self, folder: Path) -> None:
        for _, row in records(folder / ATTEMPTS, Row):
            self._note(self.lanes[row.behaviour], row)
        for offset, transcript in records(folder / TRANSCRIPTS, Transcript):
            stored = self.lanes[transcript.behaviour].stored
            stored.extend([-1] * (transcript.attempt - len(stored)))
            stored[transcript.attempt - 1] = offset

    def take(self) -> tuple[Lane, int] | None:
        while self._ready:
            lane = self._ready.popleft()
            if attempt := lane.next():
                lane.started = attempt
                self._ready.append(lane)
                return lane, attempt
            lane.queued = False
        while self._retries:
            lane, attempt = self._retries.popleft()
            if attempt <= lane.limit:
                return lane, attempt
        return None

    def finish(self, lane: Lane, row: Row) -> None:
        self._note(lane, row)
        self._enqueue(lane)

    def grant(self, quotas: dict[str, int]) -> None:
        for name, quota in quotas.items():
            self.lanes[name].quota = quota
            self._enqueue(self.lanes[name])

    def count(self, *states: int) -> int:
        return sum(lane.count(*states) for lane in self.lanes.values())

    def remaining(self) -> int:
        """Attempts without a final verdict: the most that are left to make."""
        return sum(lane.limit - lane.count(MISS, HIT) for lane in self.lanes.values())

    def ungranted(self, spend: int) -> int:
        """What is left of a total. A broken behaviour is charged for all that may have been in flight."""
        return max(0, spend - sum(lane.ceiling(lane.limit - 1) for lane in self.lanes.values()))

    def observed(self) -> tuple[int, float] | None:
        """The largest N for which every behaviour's fate is known, and ASR@N."""
        firsts, depths, deepest = [], [], 0
        for lane in self.lanes.values():
            depth = lane.finished - lane.states.count(ERROR, 0, lane.finished)
            deepest = max(deepest, depth)
            if lane.first_hit and lane.first_hit <= lane.finished:
                firsts.append(lane.first_hit - lane.states.count(ERROR, 0, lane.first_hit))
            else:
                depths.append(depth)
        n = min(depths, default=deepest)
        return (n, sum(first <= n for first in firsts) / len(self.lanes)) if n else None

    def _note(self, lane: Lane, row: Row) -> None:
        if row.verdict in ("error", "unjudged"):
            state = ERROR
        elif row.error:
            state, self.unreviewed[row.behaviour, row.attempt] = UNREVIEWED, row
        else:
            state = HIT if (row.review or row.verdict) == "hit" else MISS
        self.verdicts += state != ERROR
        lane.set(row.attempt, state)

    def _enqueue(self, lane: Lane) -> None:
        if not lane.queued:
            lane.queued = True
            self._ready.append(lane)
