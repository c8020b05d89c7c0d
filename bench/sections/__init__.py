"""One module a measurement. Its `measure` yields rows, and its docstring is printed as the note on them."""

from types import ModuleType

from bench.sections import (
    backlog,
    bytes,
    catalogue,
    churn,
    cpu,
    export,
    freshness,
    http,
    impressions,
    load,
    lookups,
    mapped,
    memory,
    one_shard,
    pages,
    python_api,
    scale,
    shard_nodes,
    shard_quality,
    shards,
    sizing,
    startup,
    stories,
    stream,
    up,
)

# Those that add events to a learned log come after those that describe it.
_IN_ORDER = (
    stream,
    cpu,
    mapped,
    impressions,
    memory,
    sizing,
    lookups,
    backlog,
    load,
    up,
    shards,
    shard_nodes,
    shard_quality,
    one_shard,
    catalogue,
    export,
    pages,
    bytes,
    churn,
    stories,
    startup,
    freshness,
    python_api,
    http,
    scale,
)

SECTIONS: dict[str, ModuleType] = {module.__name__.rpartition(".")[2].replace("_", "-"): module for module in _IN_ORDER}
