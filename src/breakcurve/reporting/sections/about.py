"""What a page says that it is about."""

from collections.abc import Sequence

from breakcurve.log import AttemptLog
from breakcurve.reporting.document import About


def about(log: AttemptLog) -> About:
    """One group's target, attack and so on, and the files that it was read from."""
    facts: dict[str, Sequence[str]] = {
        key.capitalize(): [str(value)] for key, value in log.group.items() if value is not None
    }
    facts["Log"] = log.sources
    facts["Data"] = ["simulated"] if log.protocol.simulated else []
    return About(facts)
