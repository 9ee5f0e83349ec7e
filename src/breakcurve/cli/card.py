from pathlib import Path
from typing import Any

import click

from breakcurve.cli import options, printing, verdict_options


def _orders(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    listed = options.pairs(ctx, param, texts)
    return {name: [value.strip() for value in values.split(",")] for name, values in listed.items()}


@click.command("card")
@options.logs
@options.at
@click.option("--down", default="", metavar="COLUMN,...", help="What the rows tell apart.")
@click.option("--across", default="", metavar="COLUMN,...", help="What the columns do; k is the budget.")
@click.option("--panels", default="", metavar="COLUMN,...", help="What the figure's panels do.")
@click.option(
    "--order", multiple=True, callback=_orders, metavar="COLUMN=A,B", help="The order of its values."
)
@click.option(
    "--name",
    "names",
    multiple=True,
    callback=options.pairs,
    metavar="OLD=NEW",
    help="What to print for a column or a value.",
)
@options.scope
@options.level
@options.prior
@options.output
@options.reading
@verdict_options.judging
def command(logs: list[str], read: options.Reader, output: list[Path], as_json: bool, **how: Any) -> None:
    """A system card's table and figure.

    With -o, the table alone goes to .md, .tex, .csv or .xlsx, and the figure to .svg, .png or .pdf.

    \b
    Example:
      breakcurve card runs.csv --at 1,10,100 --down model --across safeguards \\
          --panels surface -o table.tex -o figure.pdf
    """
    from breakcurve.analysis.card import card, split_by

    by = split_by(how["panels"], how["down"], how["across"])
    printing.emit(card(read(logs, by), **how), output, as_json)
