"""Ends a worker that has stalled. Under Faust alone it would stay alive, and no supervisor would know."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from stream_recs.ingest.kafka.failures import last_logged_error
from stream_recs.ingest.kafka.throttle import Throttle

log = logging.getLogger(__name__)

TICK = 0.25
REPEAT_WARNING_AFTER = 10.0
STOP_WITHIN = 8.0  # seconds; Docker kills after 10
NOT_READY_AFTER = 10.0
SLOW_STEP = 1.0  # a step that has waited this long for a server is the one to blame
ERROR_LASTS = 5.0  # an error that has not recurred for this long is no longer blamed

WaitingFor = Callable[[str], AbstractContextManager[object]]  # takes the server's name, and what it is to do


class Watchdog:
    """Watches from a thread of its own. It may end the process at any moment, since every commit is atomic."""

    def __init__(self, patience: float, kafka: str | None) -> None:
        self._patience, self._kafka = patience, kafka
        self._steps: list[tuple[float, str]] = []  # those that wait for a server: since when, and for what
        self._stalled_for = 0.0
        self._error, self._failed_at = "", 0.0
        self._throttle = Throttle(REPEAT_WARNING_AFTER)

    def start(self) -> None:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def why_stuck(self) -> str | None:
        return self._cause() if self._stalled_for > NOT_READY_AFTER else None

    def progress(self) -> None:
        if self._throttle.reset("error"):
            log.info("working again")
        self._stalled_for, self._error, last_logged_error.text = 0.0, "", ""

    def failed(self, error: Exception) -> None:
        """Note an error that the worker will try again after. It is named as the cause if the worker stalls."""
        if self._throttle.allows("error"):
            log.warning("%s; trying again", error)
        self._error, self._failed_at = str(error), time.monotonic()

    @contextmanager
    def waiting_for(self, what: str) -> Iterator[None]:
        self._steps.append(step := (time.monotonic(), what))
        try:
            yield
        finally:
            self._steps.remove(step)

    def stopping(self) -> None:
        timer = threading.Timer(STOP_WITHIN, _end, ["a server did not answer in time for a clean stop"])
        timer.daemon = True
        timer.start()

    def _watch(self) -> None:
        # By ticks and not by the clock, so that the time a process spends suspended is not held against it.
        while self._stalled_for < self._patience:
            time.sleep(TICK)
            self._stalled_for += TICK
        _end(f"no progress for {self._patience:g} seconds (stall_timeout): {self._cause()}")

    def _cause(self) -> str:
        now = time.monotonic()
        since, what = min(self._steps.copy(), default=(now, ""))
        if now > since + SLOW_STEP:
            return f"waiting for {what}"
        if self._error and now < self._failed_at + ERROR_LASTS:
            return self._error
        return f"waiting for Kafka at {self._kafka}: {last_logged_error.text or 'the consumer group has not formed'}"


def _end(reason: str) -> NoReturn:
    log.critical("%s", reason)
    os._exit(1)
