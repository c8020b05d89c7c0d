"""Ends a worker that is stuck. Faust's would stay alive and consume nothing, and no supervisor would know."""

import logging
import os
import threading
import time
from typing import NoReturn

from stream_recs.kafka.client import last_complaint

log = logging.getLogger(__name__)

TICK = 0.25
REPEAT_WARNING_AFTER = 10.0
STOP_WITHIN = 8.0  # seconds; Docker kills after 10


class Watchdog:
    """Watches from a thread of its own. It may end the process at any moment, since every commit is atomic."""

    def __init__(self, patience: float, kafka: str | None) -> None:
        self._patience, self._kafka = patience, kafka
        self._stalled_for, self._trouble, self._warned_at = 0.0, "", 0.0

    def start(self) -> None:
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def progress(self) -> None:
        if self._trouble:
            log.info("working again")
        self._stalled_for, self._trouble, last_complaint.text = 0.0, "", ""

    def trouble(self, reason: Exception) -> None:
        if not self._trouble or time.monotonic() > self._warned_at + REPEAT_WARNING_AFTER:
            log.warning("%s; trying again", reason)
            self._warned_at = time.monotonic()
        self._trouble = str(reason)

    def stopping(self) -> None:
        timer = threading.Timer(STOP_WITHIN, _end, ["a server did not answer in time for a clean stop"])
        timer.daemon = True
        timer.start()

    def _watch(self) -> None:
        # By ticks and not by the clock, so that the time a process spends suspended is not held against it.
        while self._stalled_for < self._patience:
            time.sleep(TICK)
            self._stalled_for += TICK
        complaint = last_complaint.text or "its group or a partition's leader is not answering, or else Redis hangs"
        reason = self._trouble or f"waiting for Kafka at {self._kafka}: {complaint}"
        _end(f"no progress for {self._patience:g} seconds (stall_timeout): {reason}")


def _end(reason: str) -> NoReturn:
    log.critical("%s", reason)
    os._exit(1)
