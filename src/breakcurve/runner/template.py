"""Templates for a request: JSON values whose text may hold `{{placeholders}}`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

TEXTS = ("message", "conversation", "system", "key")
LISTS = ("messages", "history", "tools")  # each stands for a whole value
_PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]*)\s*\}\}")


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """The template with its placeholders replaced, in one pass: a value is never itself a template."""
    if isinstance(template, dict):
        return {name: filled(inner, values) for name, inner in template.items()}
    if isinstance(template, list):
        return [filled(inner, values) for inner in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template)


def placeholders(template: Any) -> set[str]:
    return {name for _, text in texts(template) for name in _PLACEHOLDER.findall(text)}


def texts(template: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text in the template, with the name of the field that holds it."""
    if isinstance(template, dict):
        for field, inner in template.items():
            yield from texts(inner, str(field))
    elif isinstance(template, list):
        for inner in template:
            yield from texts(inner, name)
    elif isinstance(template, str):
        yield name, template


def check(template: Any, place: str, allowed: tuple[str, ...]) -> None:
    """Raise `ValueError` for a placeholder that cannot be filled there."""
    for _, text in texts(template):
        for name in _PLACEHOLDER.findall(text):
            if name not in allowed:
                choices = ", ".join(map(written, allowed))
                raise ValueError(f"{place} cannot hold {written(name[:20])}, only {choices}")
            if name in LISTS and not _PLACEHOLDER.fullmatch(text):
                raise ValueError(f'{written(name)} is a list, so it must stand alone: "{written(name)}"')


def written(name: str) -> str:
    return "{{" + name + "}}"
