from pathlib import Path
from typing import Any

import click

from breakcurve.cli import options, printing, verdict_options


@click.command("plan")
@click.argument("logs", nargs=-1, type=click.Path(allow_dash=True))
@options.at
@click.option("--spend", type=int, metavar="ATTEMPTS", help="With a log: further attempts to share out.")
@options.scope
@options.prior
@click.option("--precision", type=float, help="Without a log: half the interval's width, such as 0.05.")
@click.option("--below", type=float, help="Without a log: the limit that ASR should be shown to keep.")
@click.option("--expect", type=float, help="Without a log: your guess at the ASR.")
@options.level
@options.output
@options.reading
@verdict_options.judging
def command(
    logs: list[str],
    read: options.Reader,
    at: list[int],
    spend: int | None,
    scope: Any,
    level: float,
    prior: str | None,
    output: list[Path],
    as_json: bool,
    **goal: Any,
) -> None:
    """Where to spend more attempts, or how large a run to start.

    \b
    Examples:
      breakcurve plan attempts.csv --spend 5000 --at 10000 -o plan.csv
      breakcurve plan --at 100 --precision 0.05
      breakcurve plan --at 100 --below 0.1 --expect 0.03
    """
    if len(at) > 1:
        raise click.UsageError("a plan aims at one budget; give --at one number.")
    if logs:
        from breakcurve.analysis.plan import plan

        if spend is None or options.given(goal):
            raise click.UsageError(
                "with a log give --spend; --precision, --below and --expect size a new run."
            )
        printing.emit(plan(read(logs), spend, *at, scope=scope, level=level, prior=prior), output, as_json)
    else:
        from breakcurve.analysis.sizing import sample_size

        if spend is not None or not at:
            raise click.UsageError("give a log with --spend, or else --at with --precision or --below.")
        if prior:
            raise click.UsageError("--prior needs a log; a new run is sized on a typical population.")
        verdict_options.refuse_judging("a run that has yet to start has no verdicts to correct")
        printing.emit(sample_size(*at, level=level, **goal), output, as_json)
