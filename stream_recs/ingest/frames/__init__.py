"""Data frames of pandas, Polars and Arrow, read as the same table would be as a file."""

from stream_recs.ingest.frames.libraries import as_frame
from stream_recs.ingest.frames.source import FrameSource, described_by

__all__ = ["FrameSource", "as_frame", "described_by"]
