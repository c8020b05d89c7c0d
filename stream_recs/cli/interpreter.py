"""Python's process-wide settings, which a command may change and a library may not."""

import atexit
import gc
import sys


def suit_bulk_work() -> None:
    gc.set_threshold(200_000)  # events hold no cycles, and by default every 700 objects set off a search for some
    atexit.register(gc.freeze)  # spares the search through all of numba's objects at exit
    sys.setswitchinterval(0.0005)  # the engine's other threads need the GIL only briefly, between kernels
