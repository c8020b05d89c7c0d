"""Says in the log which partitions cannot be read, and when they are back."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping

from stream_recs.ingest.kafka.throttle import Throttle

log = logging.getLogger(__name__)

REPEAT_AFTER = 60.0
MAX_NAMES = 20


class UnreadableLog:
    """A name is that of a partition or of a whole topic."""

    def __init__(self) -> None:
        self._throttle = Throttle(REPEAT_AFTER)

    @property
    def names(self) -> set[str]:
        """Those that were logged as unreadable, and are not back."""
        return self._throttle.subjects

    def keep_only(self, names: Collection[str]) -> None:
        """Forget the rest, which a rebalance has given to other workers."""
        for name in self.names.difference(names):
            self._throttle.reset(name)

    def report(self, unreadable: Mapping[str, str], readable: Collection[str]) -> None:
        """`unreadable` gives the cause for each name. A name that is in neither keeps its state."""
        for name in sorted(readable):
            if self._throttle.reset(name):
                log.info("%s is back", name)
        for line in in_words({name: cause for name, cause in unreadable.items() if self._throttle.allows(name, cause)}):
            log.warning("%s", line)


def in_words(unreadable: Mapping[str, str]) -> list[str]:
    """A line for each cause."""
    by_cause = defaultdict(list)
    for name, cause in sorted(unreadable.items()):
        by_cause[cause].append(name)
    return [f"cannot read {_listed(names)}: {cause}" for cause, names in by_cause.items()]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else ""
    return ", ".join(names[:MAX_NAMES]) + more
