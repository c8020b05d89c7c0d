"""Creates a namespace in the current format, or brings one of an earlier format up to it.

A migration has two parts. The first is one small transaction, which raises the format and so shuts out the writers of
earlier releases. The second is ordinary maintenance, which rewrites the large values bit by bit. Until it has, they are
converted as they are read (format_1.py), so nothing waits for it and it can be interrupted anywhere.
"""

import json
from collections.abc import Mapping
from typing import Any

from stream_recs.models import activity, co_ratings, records
from stream_recs.store import list_format
from stream_recs.store.catalogue import Metadata
from stream_recs.store.head import FORMAT_1_TOKEN
from stream_recs.store.journal import ITEM_CHANGE
from stream_recs.store.layout import FORMAT
from stream_recs.store.transaction import Transaction


def save_settings(transaction: Transaction, settings: Mapping[str, Any]) -> None:
    """Save the settings that shape stored state. Lookups need some of them as fields of their own."""
    fields = {"model": settings["model"], "similarity": settings["similarity"], "settings": json.dumps(settings)}
    if "shards" in settings:
        fields["shards"] = settings["shards"]
    transaction.write_pairs("HSET", transaction.keys.now, fields.items())
    transaction.head.lacks_scale = int("rating_max" not in settings)
    if not transaction.head.commit:
        _declare_format(transaction)


def upgrade(transaction: Transaction) -> None:
    """Queue the first part of a migration, if one is needed. Every transaction that writes state calls this first."""
    head = transaction.head
    if head.commit and head.format < FORMAT:
        # A writer of format 1 checks this field in every transaction. When it finds none, it looks at the format.
        transaction.write("HDEL", transaction.keys.head, FORMAT_1_TOKEN)
        transaction.write("HSET", transaction.keys.head, "entry", head.token)
        head.fingerprint = ""
        head.similar = 0  # so that every item's neighbours are written again, now with its standing
        _declare_format(transaction)


def record_layouts() -> dict[str, Any]:
    """The fields of each value that is stored as packed records. A snapshot describes its own arrays."""
    return {
        "interaction": records.INTERACTION.descr,
        "sequence": records.SEQUENCE.descr,
        "example": records.EXAMPLE.descr,
        "withdrawal": records.WITHDRAWAL.descr,
        "repeats": [records.REPEAT_SAMPLE.descr, records.HABIT.descr, records.RETURN.descr],
        "purchases": [records.ORDER_LINE.descr, records.BUYERS.descr],
        "activity": [
            each.descr
            for each in (activity.SHOWING, activity.CLICK, activity.LINE, activity.TALLY, activity.ITEM_SHOWINGS)
        ],
        "item change": ITEM_CHANGE.descr,
        "pearson neighbour": records.PEARSON_NEIGHBOUR.descr,
        "co-rating term": co_ratings.TERM.descr,
        "metadata": Metadata.__struct_fields__,
        "lists": {name: fields for name, fields in vars(list_format).items() if name.endswith("_FIELDS")},
    }


def _declare_format(transaction: Transaction) -> None:
    transaction.store.install_lookups()  # an earlier release's would refuse this format
    transaction.head.format = FORMAT
    transaction.write("HSET", transaction.keys.now, "format", FORMAT, "records", json.dumps(record_layouts()))
