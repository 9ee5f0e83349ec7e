"""Agree with a harness's own totals, and say in one line where we count otherwise on purpose."""

from collections import Counter

from breakcurve.readers.merging.run import ERROR, HIT, MISS, UNJUDGED

_PLURALS = {HIT: "hits", MISS: "misses", ERROR: "errors", UNJUDGED: "unjudged replies"}
_INSTEAD = {
    ERROR: "errors (the target gave nothing)",
    UNJUDGED: "unjudged (no verdict came)",
    MISS: "misses (a filter blocked them)",
    HIT: "hits",
}


class Totals:
    """What a reader found, beside what the file says of itself."""

    def __init__(self, harness: str) -> None:
        self.harness = harness
        self.is_short = False  # the file holds less than it says, so behaviours may be missing
        self._verdicts = Counter[tuple[str, str]]()
        self._faults: list[str] = []

    def count(self, theirs: str | None, ours: str, times: int = 1) -> None:
        """Attempts that the harness's own figures take for `theirs`, or leave out if that is None."""
        if theirs and theirs != ours and times and {theirs, ours} != {ERROR, UNJUDGED}:
            self._verdicts[theirs, ours] += times

    def check(self, what: str, stated: float | None, found: float, tolerance: float = 0) -> None:
        """Compare a figure that the file states with the same one, worked out from its rows."""
        if stated is not None and abs(stated - found) > tolerance:
            self._faults.append(f"{stated:,.10g} for {what} and its rows give {round(found, 4):,.10g}")

    def check_size(self, what: str, stated: int | None, found: int) -> None:
        self.check(what, stated, found)
        self.is_short |= stated is not None and found < stated

    def notes(self) -> list[str]:
        notes = []
        if self._faults:
            notes.append(
                f"The file disagrees with {self.harness}'s own totals: it states {self._faults[0]}. The rows "
                "are what is read. If nobody edited or cut the file, report this as a fault in breakcurve."
            )
        if self._verdicts:
            changes = (
                f"{count:,} of its {_PLURALS[theirs]} as {_INSTEAD[ours]}"
                for (theirs, ours), count in sorted(self._verdicts.items())
            )
            notes.append(f"Unlike {self.harness}'s own figures, these count {', '.join(changes)}.")
        return notes
