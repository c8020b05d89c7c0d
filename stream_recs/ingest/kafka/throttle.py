"""Keeps a lasting fault from flooding the log."""

import time


class Throttle:
    """Allows one warning on each subject in every `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._latest: dict[str, tuple[str, float]] = {}  # by subject: the cause that was logged, and when

    @property
    def subjects(self) -> set[str]:
        """Those that have had a warning since they were last reset."""
        return set(self._latest)

    def allows(self, subject: str, cause: str = "") -> bool:
        """Whether to warn now. A `cause` that differs from the subject's last one is always allowed."""
        now = time.monotonic()
        last_cause, last_time = self._latest.get(subject, (None, now))
        if is_allowed := cause != last_cause or now > last_time + self._seconds:
            self._latest[subject] = cause, now
        return is_allowed

    def reset(self, subject: str) -> bool:
        """Allow the subject's next warning at once. Returns whether it has had one."""
        return self._latest.pop(subject, None) is not None
