"""`stream-recs worker`, which also times its turns, and reads nothing until its whole group has joined.

Its argument is how many partitions it has by then. On SIGUSR1 it prints its seconds under each part's lock, as JSON.
"""

import asyncio
import json
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from stream_recs.agents.app import App
from stream_recs.agents.feed import Assignment
from stream_recs.cli import main
from stream_recs.store.transaction import Transaction

CLOCKS = {"wall": time.perf_counter, "cpu": time.thread_time}

held = {name: defaultdict[int, float](float) for name in CLOCKS}  # seconds, by the part's index
began: dict[int, dict[str, float]] = {}  # the clocks at the start of the latest turn in each part


def starting_a_turn(method: Callable[..., None]) -> Callable[..., None]:
    def call(transaction: Transaction, *arguments: Any) -> None:
        now = {name: clock() for name, clock in CLOCKS.items()}
        method(transaction, *arguments)
        began[transaction.store.index] = now

    return call


def ending_a_turn(method: Callable[..., None]) -> Callable[..., None]:
    def call(transaction: Transaction, *arguments: Any) -> None:
        method(transaction, *arguments)
        for name, start in began.pop(transaction.store.index, {}).items():
            held[name][transaction.store.index] += CLOCKS[name]() - start

    return call


def run(share: int) -> None:
    assignment = App.assignment

    async def final_assignment(app: App) -> Assignment:
        while len((assigned := await assignment(app)).partitions) != share:
            await asyncio.sleep(0.05)
        return assigned

    signal.signal(signal.SIGUSR1, lambda *_: print(f"locks: {json.dumps(held)};", flush=True))
    with (
        patch.object(App, "assignment", final_assignment),
        patch.object(Transaction, "__init__", starting_a_turn(Transaction.__init__)),
        patch.object(Transaction, "finish", ending_a_turn(Transaction.finish)),
        patch.object(Transaction, "give_up", ending_a_turn(Transaction.give_up)),
    ):
        main(["worker"])


if __name__ == "__main__":
    run(int(sys.argv[1]))
