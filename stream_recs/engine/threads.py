"""Threads for the kernels, which release the GIL."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def background(count: int, name: str) -> ThreadPoolExecutor:
    """They give way to whatever else the machine runs, such as a Redis that is answering lookups."""
    return ThreadPoolExecutor(count, name, initializer=_give_way)


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        os.nice(10)
