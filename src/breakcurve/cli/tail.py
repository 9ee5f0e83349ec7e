from pathlib import Path
from typing import Any

import click

from breakcurve.cli import options, printing, verdict_options


@click.command("tail", context_settings={"show_default": True})
@click.argument("file", type=click.Path())
@click.option(
    "--queries", multiple=True, callback=options.budgets, metavar="M,...", help="Sizes of the deployment."
)
@click.option("--above", default=0.5, help="Count the queries whose chance is higher than this.")
@click.option("--top", default=10, help="How many of the highest chances the line is fitted to.")
@click.option("--column", metavar="NAME", help="The column of chances, if not chance or logprob.")
@click.option("--log", "is_log", is_flag=True, help="FILE is a log of attempts: use each behaviour's rate.")
@options.level
@options.output
@verdict_options.judging_together
def command(
    file: str, is_log: bool, correct: verdict_options.Corrector, output: list[Path], as_json: bool, **how: Any
) -> None:
    """The riskiest of a deployment's many queries.

    FILE has a row for each tested query, with its chance of a hit on one attempt. For a log that
    needs --hit or --where, run convert first.

    \b
    Example:
      breakcurve tail chances.csv --queries 1000000 --above 0.5
    """
    from breakcurve.analysis.tail import tail
    from breakcurve.readers.reading import read

    if not is_log:
        verdict_options.refuse_judging("a table of chances has no verdicts to correct; for a log, add --log")
    printing.emit(tail(correct([read(file)])[0] if is_log else file, **how), output, as_json)
