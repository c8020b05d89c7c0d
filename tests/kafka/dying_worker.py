"""Runs stream-recs, and sends it a signal at one step: `dying_worker.py SIGNAL before|after MODULE:NAME worker`."""

import os
import pkgutil
import signal
import sys

from stream_recs.cli import main
from stream_recs.engine import engine, saving

CALLS_SPARED = 2


def sabotage(how, when, step):
    module, _, path = step.partition(":")
    owner, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"stream_recs.{module}:{owner}")
    original, start, calls = getattr(owner, name), engine.Engine.start, iter(range(sys.maxsize))

    def strike(now, call):
        if now == when and call == CALLS_SPARED:
            os.kill(os.getpid(), how)

    def sabotaged(*arguments, **keywords):
        strike("before", call := next(calls))
        result = original(*arguments, **keywords)
        strike("after", call)
        return result

    def start_and_arm(self):  # loading the models takes some of the same steps
        start(self)
        setattr(owner, name, sabotaged)

    engine.Engine.start = start_and_arm


if __name__ == "__main__":
    how, when, step, *command = sys.argv[1:]
    if step.startswith("store.snapshots:Upload"):
        saving.SNAPSHOT_AFTER_COMMITS = 5
    sabotage(signal.Signals[how], when, step)
    main(command)
