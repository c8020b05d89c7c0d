"""The one reader of logs and catalogues, shared by `load`, `publish` and `evaluate`."""

from stream_recs.ingest.files.columns import Columns
from stream_recs.ingest.files.rows import Unreadable, add_row
from stream_recs.ingest.files.source import Source, in_time_order

__all__ = ["Columns", "Source", "Unreadable", "add_row", "in_time_order"]
