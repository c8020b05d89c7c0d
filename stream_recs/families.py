"""Groups the blend's signals for people to read.

Signals of one family overlap, so each one's weight is erratic, and their sum says more than any of them.
"""

import re
from collections.abc import Iterable

# A signal belongs to the first family whose pattern its name starts with.
FAMILIES = {
    "Comes next in visits": r"follows|precedes|near",
    "Has the same users": r"same users|shares more users",
    "Is rated alike": r"Pearson",
    "Fits their taste": r"latent factors",
    "Is as famous as theirs": r"as famous",
    "Popular within hours": r"(many )?votes, \d+ (min|h)",
    "Popular within days": r"(many )?votes, \d d",
    "Popular for long": r"(many )?votes, \d|users",
    "Starts visits": r"(many )?votes, first of a visit",
}


def families(signals: Iterable[str]) -> dict[str, list[str]]:
    """Each family's signals. One that fits no family stands alone.

    >>> families(["votes, 5 min", "follows the last item", "many votes, 4 h"])
    {'Comes next in visits': ['follows the last item'], 'Popular within hours': ['votes, 5 min', 'many votes, 4 h']}
    """
    members: dict[str, list[str]] = {family: [] for family in FAMILIES}
    for signal in signals:
        family = next((name for name, pattern in FAMILIES.items() if re.match(pattern, signal)), signal)
        members.setdefault(family, []).append(signal)
    return {family: own for family, own in members.items() if own}
