import sys
from importlib import resources
from pathlib import Path

import click

from breakcurve.cli import options, printing

BUDGETS = (1, 10, 100, 1000)


@click.command("demo")
@click.option(
    "-o",
    "--output",
    default="breakcurve-example.html",
    show_default=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write.",
)
@options.force
def command(output: Path) -> None:
    """Open the report on a real example run.

    Two system prompts told a small model to guard a secret word. The page opens in a browser if this is
    run in a terminal.

    \b
    Example:
      breakcurve demo -o example.html
    """
    from breakcurve.analysis.report import report

    with resources.as_file(resources.files("breakcurve") / "example") as example:
        printing.emit(report(example / "outcomes", BUDGETS), [output], as_json=False)
    click.echo("Next, on a log of your own: breakcurve report LOG -o report.html")
    if sys.stdout.isatty():
        click.launch(output.resolve().as_uri())
