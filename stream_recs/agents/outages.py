"""Says in the log which partitions cannot be read, and when they are back."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

log = logging.getLogger(__name__)

REPEAT_AFTER = 60.0
MAX_NAMES = 20


class Outages:
    def __init__(self) -> None:
        self._away: dict[str, str] = {}
        self._repeat_at = 0.0

    def __contains__(self, name: str) -> bool:
        return name in self._away

    def keep_only(self, names: Collection[str]) -> None:
        """The others are another worker's now."""
        self._away = {name: cause for name, cause in self._away.items() if name in names}

    def report(self, away: Mapping[str, str], readable: Collection[str]) -> None:
        """`away` gives the cause for each name. A name in neither is not known yet."""
        for name in sorted(self._away.keys() & readable):
            log.info("%s is back", name)
            del self._away[name]
        news = dict(away.items() - self._away.items())
        if time.monotonic() > self._repeat_at:
            news, self._repeat_at = dict(away), time.monotonic() + REPEAT_AFTER
        for line in in_words(news):
            log.warning("%s", line)
        self._away |= away


def in_words(away: Mapping[str, str]) -> list[str]:
    """A line for each cause."""
    by_cause = defaultdict(list)
    for name, cause in sorted(away.items()):
        by_cause[cause].append(name)
    return [f"cannot read {_listed(names)}: {cause}" for cause, names in by_cause.items()]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more
