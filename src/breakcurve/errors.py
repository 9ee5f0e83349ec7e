"""The one error that users see, and how a message names an option to whoever is calling."""

import re
from contextvars import ContextVar

# Messages are written with the command line's flags. Python callers get keywords in their place.
ON_COMMAND_LINE = ContextVar("on_command_line", default=False)

_SWITCHES = {
    "adaptive": "adaptive=True",
    "independent": "adaptive=False",
    "force": "force=True",
    "pool": "pool=True",
    "keep-prompts": "keep_prompts=True",
    "json": ".to_dict()",
    "verbose": ".save('page.html')",
    "rejudge": "bc.rejudge",
}
_KEYWORDS = {"column": "columns", "severity-order": "order"}
# Words that go on with the sentence, and so are not a flag's value.
_PROSE = "a|an|and|are|as|but|does|for|if|in|is|must|name|on|or|says|so|takes|the|to|with|was|needs|forecasts"
_FLAG = re.compile(
    r"(?<![\w-])(?P<command>(?:breakcurve|compare|judge) [\w ]*)?--(?P<flag>[a-z][a-z-]*[a-z])"
    rf"(?: (?!(?:{_PROSE})\b|--)(?P<value>'[^']*'|[^\s()]*[^\s().,;:]))?"
)


def for_caller(message: str) -> str:
    """The message with its flags spelt as keywords, unless the command line is running.

    Examples
    --------
    >>> for_caller("Pass --by task, or pick one with --where. Map it with --column verdict=NAME.")
    "Pass by='task', or pick one with where=. Map it with columns={'verdict': 'NAME'}."
    """
    return message if ON_COMMAND_LINE.get() else _FLAG.sub(_as_keyword, message)


def _as_keyword(found: re.Match[str]) -> str:
    flag, value = found["flag"], found["value"]
    if found["command"]:  # part of a whole command, to be typed as it stands
        return found[0]
    if flag in _SWITCHES:
        return f"{_SWITCHES[flag]} {value}" if value else _SWITCHES[flag]
    keyword = _KEYWORDS.get(flag, flag.replace("-", "_"))
    if value is None:
        return f"{keyword}="
    value = value.strip("'")
    if keyword in ("columns", "where") and "=" in value:
        name, _, wanted = value.partition("=")
        return f"{keyword}={{{name!r}: {wanted!r}}}"
    return f"{keyword}={value}" if value.replace(".", "", 1).isdigit() else f"{keyword}={value!r}"


class InputError(ValueError):
    """Bad input. The message names the file, the place and the fix; the command line exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(for_caller(message))


class MissingColumnError(InputError):
    """A column that was asked for, and that the log does not have."""


class UnknownOptionError(InputError, TypeError):
    """A keyword that the call does not have."""
