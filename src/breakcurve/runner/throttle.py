"""How many calls one endpoint is sent at once: halved when it pushes back, then regained one by one."""

import asyncio
import time

from breakcurve.runner.meter import Meter


class Throttle:
    def __init__(self, most: int, per_minute: float | None, meter: Meter, first_alone: bool) -> None:
        self.successes = 0
        self._most, self._meter = most, meter
        self._spacing = 60 / per_minute if per_minute else 0.0
        self._places = 1 if first_alone else most  # alone, a wrong key or model costs one call
        self._window, self._free = float(self._places), asyncio.Semaphore(self._places)
        self._paused_until = self._next_start = self._last_cut = 0.0

    async def __aenter__(self) -> float:
        """Wait for a turn, and give the time at which it began."""
        await self._free.acquire()
        try:
            while True:
                now = time.monotonic()
                start = max(now, self._paused_until, self._next_start)
                self._next_start = start + self._spacing
                if start > now:
                    await self._meter.sleep(start - now)
                if self._paused_until <= start:  # no new pause began meanwhile
                    return start
        except BaseException:
            self._free.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._places -= 1
        while self._places + 1 <= self._window:
            self._places += 1
            self._free.release()

    def succeeded(self) -> None:
        grown = self._window + 1 / self._window if self.successes else self._most
        self._window = min(grown, self._most)
        self.successes += 1

    def pushed_back(self, began: float, pause: float) -> None:
        now = time.monotonic()
        self._paused_until = max(self._paused_until, now + pause)
        if began >= self._last_cut:  # one burst of refusals is one cut
            self._window, self._last_cut = max(1.0, self._window / 2), now
