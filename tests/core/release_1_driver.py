"""What release_1.py runs with the old package on its path: each line of input is a call, and gets a line in reply."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from unittest.mock import patch

import msgspec

if __name__ == "__main__":  # pytest imports this file too, and today's package lacks some of these
    from answers import answers
    from stream_recs.files.loading import Load
    from stream_recs.store.turn import Turn, current_head

    from stream_recs import Recommender
    from stream_recs.cli.file_options import Columns, open_sources


class Driver:
    def __init__(self, settings):
        self.recs = Recommender(**settings)
        self.engine = self.recs.engine

    def learn(self, events):
        return self.recs.learn(events).accepted

    def commit(self, events):
        """Its lists are left to be made, and its ratings to be compacted."""
        for batch in self.recs._batches(events):
            self.engine.commit(batch)

    def refresh(self):
        self.engine.refresh()

    def save_snapshot(self):
        with patch("stream_recs.engine.engine.SNAPSHOT_AFTER_COMMITS", -(10**9)):
            self.engine._snapshot_if_due(current_head(self.recs.store))

    def begin_compaction(self):
        with patch("stream_recs.engine.folding.PAIRS_PER_STEP", 10_000):
            assert self.engine._fold_co_ratings()

    def load(self, path, rows=None):
        """The whole file, or one commit of its first `rows`."""
        with open_sources([path], self.recs.settings, Columns()) as sources:
            self.engine.batch_size = rows or self.engine.batch_size
            for batch in Load(self.recs, sources)._batches():
                self.engine.commit(batch)
                if rows:
                    break

    def pause_in(self, method, *arguments):
        """Start a call, and return when it has its turn and has queued its writes. `resume` lets it send them."""
        finish, has_paused, self._may_resume = Turn.finish, Event(), Event()

        def finish_later(turn):
            has_paused.set()
            self._may_resume.wait()
            finish(turn)

        with patch.object(Turn, "finish", finish_later):
            self._paused = ThreadPoolExecutor(1).submit(getattr(self, method), *arguments)
            self._paused.add_done_callback(lambda _: has_paused.set())
            has_paused.wait()
        assert not self._paused.done(), self._paused.exception()

    def resume(self):
        self._may_resume.set()
        self._paused.result()

    def answers(self, users, items):
        return answers(self.recs, users, items)

    def ask(self, method, *arguments):
        return getattr(self.recs, method)(*arguments)


def main():
    drivers = []
    for line in sys.stdin:
        handle, method, arguments = json.loads(line)
        try:
            if method == "open":
                drivers.append(Driver(*arguments))
                reply = None, len(drivers) - 1
            else:
                reply = None, getattr(drivers[handle], method)(*arguments)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}", None
        print(msgspec.json.encode(reply).decode(), flush=True)


if __name__ == "__main__":
    main()
