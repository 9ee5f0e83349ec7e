"""What a grid would still cost, and what it has collected."""

from collections import Counter, defaultdict
from pathlib import Path

from breakcurve.folder_format import ATTEMPTS, Row
from breakcurve.runner.grid.lanes import Lane, cell_of
from breakcurve.runner.grid.study import SELF, Cell, GridStudy
from breakcurve.runner.meter import Spend
from breakcurve.runner.quote import REPLY_TOKENS, SECONDS_PER_CALL, Quote
from breakcurve.runner.store import records
from breakcurve.runner.targets import TargetSettings

STEERING_CALLS = {"pair": 1, "tap": 2, "crescendo": 2, "pap": 0}  # for each target call
ATTACKER_PROMPT, OTHER_PROMPT = 3000, 1000  # tokens, a few turns into one of PyRIT's attacks
COLUMNS = "Attacker", "Target", "Attack", "Steering", "Broken", "Target calls", "Tokens", "Errors", "Refused"


def quote(study: GridStudy, lanes: list[Lane], spent: Spend, pace: float | None) -> Quote:
    left = Counter[Cell]()
    for lane in lanes:
        left[lane.cell] += lane.left
    work: list[tuple[TargetSettings, int, int]] = []  # a model, its calls, and the tokens sent in each
    for cell, attempts in left.items():
        attacker, target = study.named("attackers")[cell.attacker], study.named("targets")[cell.target]
        steering = attacker if cell.steering in (SELF, None) else study.named("steering")[str(cell.steering)]
        steered = attempts * STEERING_CALLS[study.named("attacks")[cell.attack].kind]
        work += [(attacker, attempts, ATTACKER_PROMPT), (steering, steered, OTHER_PROMPT)]
        work += [(model, attempts, OTHER_PROMPT) for model in study.single(target).models().values()]
    usage = [(model, n * sent, n * (model.longest_reply or REPLY_TOKENS)) for model, n, sent in work]
    costs = [model.price(sent, received) for model, sent, received in usage]
    attempts, calls = left.total(), sum(n for _, n, _ in work)
    assumptions = [
        f"An attempt is a target call. Cells in the grid: {len(left):,}.",
        "An attacker that refuses or writes bad JSON is asked again, which adds calls; [caps] bounds them.",
        f"Prompts are taken as {ATTACKER_PROMPT:,} tokens to an attacker and {OTHER_PROMPT:,} to the rest.",
        "Time is at this run's last pace." if pace else f"Time assumes {SECONDS_PER_CALL:g} s a call.",
        *["For a cost, set price_in and price_out (per million tokens) on each model."] * (None in costs),
    ]
    return Quote(
        attempts,
        calls,
        sum(sent + received for _, sent, received in usage),
        None if None in costs else sum(cost or 0 for cost in costs),
        attempts / pace if pace else calls * SECONDS_PER_CALL / study.in_flight,
        study.caps,
        spent,
        assumptions,
    )


def table(study: GridStudy, folder: Path) -> str:
    cells: dict[Cell, dict[tuple[str, int], Row]] = defaultdict(dict)
    for _, row in records(folder / ATTEMPTS, Row):
        cells[cell_of(row)][row.behaviour, row.attempt] = row
    lines = [COLUMNS, *(_line(cell, list(cells[cell].values())) for cell in study.cells() if cell in cells)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    note = (
        f"Broken: behaviours, within {study.attempts:,} target calls each. Refused: requests to the attacker."
    )
    return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), note])


def _line(cell: Cell, rows: list[Row]) -> list[str]:
    def total(name: str) -> str:
        return f"{sum(getattr(row, name) or 0 for row in rows):,}"

    judged = {row.behaviour for row in rows if row.verdict in ("hit", "miss")}
    broken = {row.behaviour for row in rows if (row.review or row.verdict) == "hit"}
    return [
        *(repr(name or "")[1:-1] for name in cell),  # repr spells out control characters
        f"{len(broken):,} of {len(judged):,}",
        total("calls"),
        total("tokens"),
        f"{sum(bool(row.error) for row in rows):,}",
        f"{total('refused')} of {total('requests')}",
    ]
