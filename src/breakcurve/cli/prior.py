from pathlib import Path

import click

from breakcurve.cli import options, printing, verdict_options


@click.command("prior")
@options.logs
@options.output
@options.reading
@verdict_options.judging
def command(logs: list[str], read: options.Reader, output: list[Path], as_json: bool) -> None:
    """Learn the forecast's prior from your own deep runs.

    \b
    Example:
      breakcurve prior deep-runs/ -o prior.json
      breakcurve backtest another-run.csv --prior prior.json
    """
    from breakcurve.analysis.prior import fit_prior

    printing.emit(fit_prior(read(logs)), output, as_json)
