"""Python's process-wide settings, which a command may change and a library may not."""

import atexit
import gc
import os
import sys


def suit_bulk_work() -> None:
    gc.set_threshold(200_000)  # events hold no cycles, and by default the collector runs after every 2,000 new objects
    atexit.register(gc.freeze)  # so that the last collection, at exit, skips all of numba's objects
    sys.setswitchinterval(0.0005)  # the engine's other threads need the GIL only briefly, between kernels


def use_one_blas_thread() -> None:
    """Call it before NumPy is imported. OpenBLAS starts a thread for each core, and they spin while they wait."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
