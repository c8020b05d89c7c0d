"""One batch at a time: decode, commit, learn, refresh the lists. No broker, file or HTTP in here."""

from stream_recs.engine.engine import Engine

__all__ = ["Engine"]
