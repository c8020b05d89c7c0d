"""Flags for settings, shared by the commands."""

from collections.abc import Callable
from typing import Any

import click

from stream_recs.recommender import Recommender
from stream_recs.settings import read_settings

LOCAL_REDIS = "redis://127.0.0.1:6379/0"

HELP = {
    "redis_url": f"The Redis that holds the state.  [default: {LOCAL_REDIS}]",
    "namespace": "The prefix of every key and topic.  [default: recs]",
    "shards": "How many shards a new namespace splits its users into.  [default: 1]",
    "kafka": "Kafka's bootstrap servers, as host:port,host:port.",
    "rating_min": "The lowest rating.  [default: 0]",
    "rating_max": "The highest rating.  [default: 5]",
    "shrink": "How strongly similarities with few shared ratings are damped; 0 for none.  [default: 10]",
    "mapping": "A preset (segment, ga4, snowplow), or a file that says where each field is in a message.",
    "kind_aliases": 'Other names for kinds, as JSON: {"transaction": "purchase", "page": null}.',
    "schema_registry_url": "The schema registry of Avro, Protobuf and JSON Schema messages.",
    "partitions": "Partitions of each topic that has to be created.  [default: 6]",
    "metrics_port": "Serve Prometheus metrics on this port.",
    "host": "The address to listen on.  [default: 127.0.0.1]",
    "port": "The port to listen on.  [default: 8000]",
}


def setting_flags[Function: Callable[..., Any]](*names: str) -> Callable[[Function], Function]:
    """Give a command a flag for each setting. It receives them as keywords, None where not given."""

    def decorate(command: Function) -> Function:
        for name in reversed(names):
            command = click.option(f"--{name.replace('_', '-')}", help=HELP[name], metavar="VALUE")(command)
        return command

    return decorate


def connect(**flags: Any) -> Recommender:
    """Open the user's Redis. A command that is meant to keep data never gets a throwaway one."""
    return Recommender(**flags | {"redis_url": read_settings(**flags).redis_url or LOCAL_REDIS})
