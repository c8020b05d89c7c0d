"""The one reader of logs and catalogues, shared by `load`, `publish` and `evaluate`."""

from stream_recs.ingest.files.columns import Columns
from stream_recs.ingest.files.log import Log, in_time_order
from stream_recs.ingest.files.rows import Unreadable
from stream_recs.ingest.files.source import Source

__all__ = ["Columns", "Log", "Source", "Unreadable", "in_time_order"]
