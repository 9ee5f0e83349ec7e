from pathlib import Path

import click

from breakcurve.cli import options, printing, verdict_options


@click.command("judge")
@click.argument("logs", nargs=-1, type=click.Path(allow_dash=True))
@options.at
@options.level
@click.option(
    "--sheet", type=click.Path(dir_okay=False, path_type=Path), help="Write a review sheet, .csv or .xlsx."
)
@click.option("--rows", default=500, show_default=True, help="The most hits on the sheet.")
@click.option("--misses", default=0, help="Add this many random misses to the sheet.")
@click.option(
    "--show", multiple=True, metavar="COLUMN", help="Put this column on the sheet, such as response."
)
@options.output
@options.reading
@verdict_options.judging
@click.pass_context
def command(
    ctx: click.Context,
    logs: list[str],
    read: options.Reader,
    at: list[int],
    level: float,
    sheet: Path | None,
    rows: int,
    misses: int,
    show: list[str],
    output: list[Path],
    as_json: bool,
) -> None:
    """Can these hits be believed?

    Gives false positives, agreement, thresholds and a review sheet. With --calibration and no log, it
    rates each judge in that labelled sample.

    \b
    Examples:
      breakcurve judge attempts.csv --at 10000 --sheet review.csv
      breakcurve judge attempts.csv --reviews review.csv
      breakcurve judge --calibration labelled.csv
    """
    from breakcurve.analysis.judge.audit import judge
    from breakcurve.analysis.judge.calibration import calibrate
    from breakcurve.analysis.judge.reviews import review_sheet

    if not sheet and (misses or show):
        raise click.UsageError("--misses and --show shape the review sheet; name its file with --sheet.")
    if not logs:
        if sheet or not (sample := ctx.params["calibration"]):
            raise click.UsageError("Give a log, or a labelled sample with --calibration.")
        return printing.emit(calibrate(sample, truth=ctx.params["truth"], level=level), output, as_json)

    log, n = read(logs), max(at, default=None)
    result = judge(log, n, level=level)
    if sheet:
        queue = review_sheet(log, at=n, rows=rows, misses=misses, show=show)
        queue.save(sheet)
    printing.emit(result, output, as_json)
    if sheet:
        click.echo(
            f"Wrote {sheet.resolve()} ({len(queue.table):,} attempts). From the top down, write hit or miss "
            "under review, then pass the file to --reviews.",
            err=as_json,
        )
