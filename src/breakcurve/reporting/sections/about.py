"""What a page says that it is about."""

from breakcurve.log import AttemptLog
from breakcurve.reporting.document import About
from breakcurve.wording import first_few


def about(log: AttemptLog, role: str = "Log") -> About:
    """One group's target, attack and so on, and the files that it was read from."""
    facts = {key.capitalize(): str(value) for key, value in log.group.items() if value is not None}
    facts[role] = first_few(log.sources)
    if log.protocol.simulated:
        facts["Data"] = "simulated"
    return About(facts)
