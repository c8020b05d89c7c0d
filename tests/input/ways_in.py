"""Each way in, as a function from records to the batch that they make. A table needs records with the same keys."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stream_recs.errors import BadInput
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.files import Log, Source
from stream_recs.settings import Settings

CASES = Path(__file__).parents[1] / "cases"


def read(path, columns=None, **settings):
    with Source(path, Settings(**settings), columns) as source:
        Log([source]).fill(batch := Batch(source.settings, capacity=len(source)))
        return batch


def notes(path, columns=None, **settings):
    with Source(path, Settings(**settings), columns) as source:
        return "\n".join(source.notes())


def as_csv(records, path):
    writer = csv.DictWriter(text := io.StringIO(), records[0])
    writer.writeheader()
    writer.writerows(records)
    path.write_text(text.getvalue(), encoding="utf-8")
    return path


def as_json_lines(records, path):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def as_parquet(records, path):
    pq.write_table(pa.Table.from_pylist(records), path)
    return path


FORMATS = {"csv": as_csv, "json lines": as_json_lines, "parquet": as_parquet}
WAYS = ("message", *FORMATS)


def send(way, records, path, **settings):
    """A message is how Kafka gives records to a batch; HTTP and Python give it the same ones, already decoded."""
    if way in FORMATS:
        return read(FORMATS[way](records, path), **settings)
    batch = Batch(Settings(**settings))
    batch.add_json(json.dumps(records).encode(), "message")
    if batch.rejects:
        raise BadInput(batch.rejects[0].reason)
    return batch


def interactions(batch):
    each = batch.interactions
    return list(zip(each.kinds, each.users, each.items, each.ratings, each.times, strict=True))


def listings(batch):
    return [each.event.model_dump(exclude_unset=True, exclude={"kind"}) for each in batch.instructions]
