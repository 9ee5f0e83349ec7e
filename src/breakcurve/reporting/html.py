"""One self-contained page: no scripts, and nothing to fetch."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from breakcurve import __version__
from breakcurve.reporting.document import Figure, Heading, Shown, Table
from breakcurve.wording import printable_lines


def _image(figure: Figure) -> str:
    from breakcurve.reporting.figures import picture

    return "data:image/svg+xml;base64," + base64.b64encode(picture(figure, "svg")).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("breakcurve.reporting"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"kind": lambda block: type(block).__name__, "image": _image}


def table(block: Table) -> str:
    return printable_lines(_TEMPLATES.get_template("table.html").render(block=block))


def page(document: Sequence[Shown], path: Path | None = None) -> str:
    titled = isinstance(document[0], Heading) and document[0].level == 1
    title = document[0] if titled else Heading("Attack success rate", 1)
    template = _TEMPLATES.get_template("page.html")
    return printable_lines(template.render(title=title, document=document[titled:], version=__version__))
