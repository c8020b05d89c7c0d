"""How a migrated namespace is compared with what the old release answered."""

from typing import NamedTuple

from click.testing import CliRunner

from stream_recs import Recommender
from stream_recs.cli import main
from stream_recs.store import layout
from stream_recs.store.head import current_head
from tests.core.answers import answers
from tests.core.scenes import contents

from .traffic import ITEMS, LATER, USERS


class Closeness(NamedTuple):
    weight_gap: float
    overlap: float


# A snapshot holds the models' floats. A journal is learned again: the releases draw other random negatives, and other
# signals take over the weights of two that are gone.
SCENES = {
    "a snapshot": Closeness(0, 0.94),
    "a snapshot and a journal": Closeness(0.15, 0.9),
    "a journal": Closeness(0.15, 0.6),
}
AFTER_MORE_EVENTS = Closeness(0.15, 0.6)
WITH_OTHER_SIGNALS = 0.8  # the overlap of lists that are ranked anew, since two of format 1's signals are gone


def state(recs):
    """All that is stored, but for whose turn it is."""
    return {key: value for key, value in contents(recs).items() if b":turn" not in key}


def is_migrated(recs):
    head = current_head(recs.store)
    return head.format == layout.FORMAT and (not head.snapshot or head.snapshot_format == layout.FORMAT)


def migrate(url):
    with Recommender(url) as recs:
        recs.learn([])
        assert is_migrated(recs)


def fresh_answers(url):
    with Recommender(url) as recs:
        return answers(recs, USERS, ITEMS)


def overlap(lists, others):
    """The share of their items that two sets of lists have in common."""
    own, other = ({(name, entry["item"]) for name in each for entry in each[name]} for each in (lists, others))
    return len(own & other) / max(len(own), len(other))


def weight_gap(weights, others):
    """Among the signals that both releases have."""
    shared = weights["visiting"].keys() & others["visiting"].keys()
    assert len(shared) >= 30
    return max(abs(weights[audience][name] - others[audience][name]) for audience in weights for name in shared)


def without_reasons(lists):
    """Today's lookups withhold some of the reasons that are stored."""
    return {name: [entry | {"because": None} for entry in entries] for name, entries in lists.items()}


def assert_models_agree(found, expected, closeness):
    assert weight_gap(expected["weights"], found["weights"]) <= closeness.weight_gap
    # Under a filter, format 1 filled a list from trending where today's lookups score more items for the user.
    own, other = dict(found["cached"]), dict(expected["cached"])
    for name in [name for name in other if name.startswith("coffee")]:
        assert len(own[name]) == len(other[name])
        picks = sum(entry["source"] == "blend" for entry in other[name])
        own[name], other[name] = own[name][:picks], other[name][:picks]
    assert overlap(own, other) >= closeness.overlap
    for kind, lists in expected["learned"].items():
        least = (
            min(closeness.overlap, WITH_OTHER_SIGNALS) if kind in ("what-if", "co-occurrence") else closeness.overlap
        )
        assert overlap(found["learned"][kind], lists) >= least, kind


def assert_goes_on_as_if_undisturbed(scene, server):
    assert CliRunner().invoke(main, ["load", str(scene.file), "--redis-url", server.url]).exit_code == 0
    with Recommender(server.url) as recs:
        recs.learn(LATER)
    found = fresh_answers(server.url)
    assert found["exact"] == scene.later["exact"]
    assert_models_agree(found, scene.later, AFTER_MORE_EVENTS)
