from pathlib import Path
from typing import Any

import click

from breakcurve.cli import options, printing, verdict_options


@click.command("report")
@options.logs
@options.at
@options.level
@options.method
@options.prior
@options.scope
@verdict_options.grading
@click.option("--policy", type=click.Path(dir_okay=False), help="Show the gate of this policy too.")
@options.output
@options.reading
@verdict_options.judging
def command(logs: list[str], read: options.Reader, output: list[Path], as_json: bool, **how: Any) -> None:
    """The curve, the forecast and a page to share. Start here.

    \b
    Example:
      breakcurve report attempts.csv --at 10000 -o report.html
    """
    from breakcurve.analysis.report import report

    printing.emit(report(read(logs), **options.given(how)), output, as_json)
