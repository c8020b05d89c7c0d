"""Threads for the kernels, which release the GIL."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Share = TypeVar("Share")
Result = TypeVar("Result")


def background(count: int, name: str) -> ThreadPoolExecutor:
    """They give way to whatever else the machine runs, such as a Redis that is answering lookups."""
    return ThreadPoolExecutor(count, name, initializer=_give_way)


@contextmanager
def ahead(work: Callable[[Share], Result], shares: Sequence[Share]) -> Iterator[Iterator[Result]]:
    """The result for each share. If there are several, other threads work on them while the first are used."""
    if len(shares) == 1:
        yield map(work, shares)
        return
    threads = background(2, "ahead")
    try:
        yield threads.map(work, shares)
    finally:
        threads.shutdown(cancel_futures=True)  # and wait, since the models may not learn while they are read


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        os.nice(10)
