"""Detects a client that sends a large post as soon as its last one is answered.

Such a client has a backlog although no post is waiting. Rewriting the items' neighbours after each of its posts would
take most of the engine's time, so the engine is told to hurry until the client pauses.
"""

LARGE_ROUND = 500  # events; a smaller round is live traffic
BACKFILL_AFTER = 5000  # events; a short script gets fresh similar items with each reply
FULL_REFRESH_EVERY = 10.0  # seconds; a client that never pauses must not stop the engine's maintenance


class Backfill:
    """A run of large rounds with less than `pause` seconds between a reply and the next post."""

    def __init__(self, pause: float) -> None:
        self._pause = pause
        self._events = 0  # in the current run
        self._replied = self._fully_refreshed = 0.0

    def should_hurry(self, events: int, arrived: float) -> bool:
        is_backfill = self._continues_run(events, arrived) and self._events >= BACKFILL_AFTER
        return is_backfill and arrived < self._fully_refreshed + FULL_REFRESH_EVERY

    def record(self, events: int, arrived: float, replied: float) -> None:
        """Call it at the end of each round."""
        if not self.should_hurry(events, arrived):
            self._fully_refreshed = replied
        if events >= LARGE_ROUND:
            self._events = events + (self._events if self._continues_run(events, arrived) else 0)
            self._replied = replied

    def _continues_run(self, events: int, arrived: float) -> bool:
        return events >= LARGE_ROUND and arrived < self._replied + self._pause
