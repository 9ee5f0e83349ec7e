"""Load the TOML files that users type: studies, policies and protocols."""

import re
import tomllib
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

import msgspec

from breakcurve import saving
from breakcurve.errors import InputError
from breakcurve.text import decode

T = TypeVar("T")
MAX_BYTES = 2**20

# What people type for TOML, and the fix. The line itself is never shown: it may hold a key.
_SLIPS = {
    "[\u2018\u2019\u201c\u201d\u201e]": 'Use straight quotes ("), not curly ones.',
    "[\xa0\u200b\u202f]": "The line has a non-breaking or invisible space; type it again.",
    r"=\s*[\d.,]+\s*%": "Write a share as a fraction: 0.3 for 30%.",
    r"=\s*-?\d+[, ']\d|=\s*\.\d": "Write numbers as 0.3 and 10000: with a point, and no separators.",
    r"(?i)=\s*(true|false|yes|no|on|off)\b": "Write true or false, in lower case.",
    r'"[^"]*\\': "Put a Windows path in single quotes, or use forward slashes.",
    r"^\s*[\w-]+\s*:": "Write name = value, not name: value.",
    r"=\s*[A-Za-z]": 'Put text in quotes: name = "text".',
}
# msgspec's words, and ours.
_PLAIN: dict[str, str | Callable[[re.Match[str]], str]] = {
    r" \| null\b": "",
    r"`str` matching regex '\\\\S'": "some text",
    r"`(\w+(?: \| \w+)*)`": lambda types: " or ".join(_TYPES.get(t, t) for t in types[1].split(" | ")),
    r" of length >= 1$": " that is not empty",
    " >= ": " of at least ",
    " <= ": " of at most ",
    " > ": " above ",
    " < ": " below ",
    ", got ": ", not ",
}
_TYPES: dict[str, str] = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    "null": "nothing",
}


def load(path: str | Path, kind: type[T]) -> T:
    """The file as a `kind`: a Struct with `forbid_unknown_fields`, so that a misspelt key is an error."""
    saving.current().inputs.append(Path(path))
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError("is larger than the limit of 1 MiB. Is it the right file?")
        return msgspec.convert(_parse(decode(data)), kind, strict=False)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path}: is nested past the limit. Is it the right file?") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {explained(error, kind)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def explained(error: Exception, kind: type) -> str:
    """Why settings are no `kind`, in plain words."""
    said, _, place = str(error).partition(" - at `$")
    key = place.strip(".`").replace("[...]", " entry")
    within = f" in [{key}]" if key else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", said, re.DOTALL):
        known = sorted(set(_keys(msgspec.inspect.type_info(kind), key.split(".") if key else [])))
        close = get_close_matches(unknown[1].lower(), known, 1)
        fix = (
            f" Did you mean {close[0]}?" if close else f" The settings are {', '.join(known)}." * bool(known)
        )
        return f"there is no setting {unknown[1][:60]!r}{within}.{fix}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", said):
        return f"the setting {missing[1]} is missing{within}. Add it."
    if said.startswith("Expected "):
        for jargon, words in _PLAIN.items():
            said = re.sub(jargon, words, said)
        return f"{key or 'it'} must be {said.removeprefix('Expected ')}."
    said = re.sub(r"^Invalid (enum )?value (.*)", r"\2 is not one of the choices", said)
    return f"{key + ': ' if key else ''}{said.rstrip('.')}."


def _keys(kind: object, path: list[str]) -> Iterator[str]:
    """The keys that the table at `path` may have."""
    for inner in getattr(kind, "types", ()):
        yield from _keys(inner, path)
    for field in getattr(kind, "fields", ()):
        if not path:
            yield field.encode_name
        elif field.encode_name == path[0]:
            yield from _keys(field.type, path[1:])


def _parse(text: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1][:1000]
        fix = next((fix for slip, fix in _SLIPS.items() if re.search(slip, line)), "The file must be TOML.")
        raise InputError(f"{error}. {fix}") from None
