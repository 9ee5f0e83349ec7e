"""Marks such as {{prompt}} and {{canary}}, which stand for a behaviour's columns in a study's texts."""

import re
from collections.abc import Callable, Mapping
from typing import Any

PROMPT = "prompt"
_MARK = re.compile(r"\{\{ *([^\W\d][\w -]*?) *\}\}")


def marks_in(value: Any) -> set[str]:
    """The columns named in a text, or anywhere within lists and tables of texts."""
    if isinstance(value, str):
        return {name.lower() for name in _MARK.findall(value)}
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return set().union(*map(marks_in, value))
    return set()


def filled(value: Any, columns: Mapping[str, str], escape: Callable[[str], str] = str) -> Any:
    """The value with each column in place of its mark. What is put in is never searched for marks."""

    def replacement(mark: re.Match[str]) -> str:
        name = mark[1].lower()
        return escape(columns[name]) if name in columns else mark[0]

    if isinstance(value, str):
        return _MARK.sub(replacement, value)
    if isinstance(value, Mapping):
        return {key: filled(inner, columns, escape) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [filled(inner, columns, escape) for inner in value]
    return value
