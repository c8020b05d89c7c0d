"""Restores a dump. A change in its number of shards needs the item models, which is why this is in the engine."""

from functools import partial
from pathlib import Path

from stream_recs.settings import Settings
from stream_recs.store.backup import file
from stream_recs.store.backup.restore import Restored, copy_pages, fill_namespace


def restore(settings: Settings, path: Path) -> Restored:
    """The namespace gets as many shards as the dump has, unless `shards` is set."""
    with file.opened(path) as dump:
        if "shards" not in settings.model_fields_set or settings.shards == dump.header.shards:
            return fill_namespace(settings.model_copy(update={"shards": dump.header.shards}), dump, copy_pages)

        # These import numba, which a plain restore need not wait for.
        from stream_recs.engine.resharding import final_models
        from stream_recs.store.backup.resharding.filling import fill
        from stream_recs.store.backup.resharding.source import read_source

        return fill_namespace(settings, dump, partial(fill, read_source(dump, final_models)))
