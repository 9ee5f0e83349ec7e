"""Labels that people type more than once, such as a family or an attack, and not always alike."""

import re
from collections import Counter
from collections.abc import Iterable


def label_key(label: str) -> str:
    """A label as it is compared: "Llama 3", "llama-3" and "LLAMA3" are one."""
    return re.sub(r"[\s_-]", "", label.casefold())


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """For each spelling, the one to use: the commonest of its label, or the first in order among equals.

    Examples
    --------
    >>> one_spelling(["alpha", "Alpha", "alpha", "Beta"])
    {'alpha': 'alpha', 'Alpha': 'alpha', 'Beta': 'Beta'}
    """
    counts = Counter(labels)
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        chosen.setdefault(label_key(label), label)
    return {label: chosen[label_key(label)] for label in counts}
