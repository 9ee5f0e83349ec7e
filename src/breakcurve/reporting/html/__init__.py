"""One self-contained page, and a table for a notebook."""

from breakcurve.reporting.html.pages import page, table

__all__ = ["page", "table"]
