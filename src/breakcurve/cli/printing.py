"""Print a command's result, and write its files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from breakcurve.progress import step

if TYPE_CHECKING:
    from breakcurve.analysis.result import Result

_VIEWS = (".html", ".md", ".tex", ".xml", ".svg", ".png", ".pdf")  # never logs, so safe to write again


def refuse_overwriting(output: Sequence[Path]) -> None:
    """An output must not replace a file that the command reads, by name or in a folder of logs."""
    values = [value for name, value in click.get_current_context().params.items() if name != "output"]
    words = [word for value in values for word in (value if isinstance(value, tuple) else [value])]
    inputs = [Path(word).resolve() for word in words if word and isinstance(word, str | Path)]
    for path in (path.resolve() for path in output if path.exists()):
        if path in inputs or (path.suffix.lower() not in _VIEWS and set(path.parents) & set(inputs)):
            raise click.UsageError(f"{path} is an input of this command. Write to another file.")


def emit(result: Result, output: Sequence[Path], as_json: bool) -> None:
    """Print the result, and write each file asked for."""
    from breakcurve.reporting import document
    from breakcurve.reporting import views as reporting

    refuse_overwriting(output)
    for path in output:
        with step(f"Writing the {path.suffix!a} file"):
            reporting.save(result, path)
    with step("Summing up"):
        answer = reporting.as_json(result) if as_json else document.blocks(result)
    if isinstance(answer, str):
        click.echo(answer)
    else:
        from breakcurve.reporting import terminal

        terminal.show(answer)
    for path in output:
        click.echo(f"Wrote {path.resolve()}", err=as_json)
