"""A streaming recommender: Kafka in, Redis out, no tuning."""

from stream_recs.errors import BadInput, Incompatible, StreamRecsError, Unavailable
from stream_recs.ingest.batch import Report
from stream_recs.ingest.events import Event, ItemEvent
from stream_recs.recommender import Recommender
from stream_recs.serving.results import Entry

__all__ = [
    "BadInput",
    "Entry",
    "Event",
    "Incompatible",
    "ItemEvent",
    "Recommender",
    "Report",
    "StreamRecsError",
    "Unavailable",
]
