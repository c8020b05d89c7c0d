"""A snapshot names what it holds, so a release may add or drop a signal, a half-life, an array or a record's field."""

import numpy as np
import pytest
from numpy.lib import recfunctions
from numpy.testing import assert_array_equal

from stream_recs import Recommender
from stream_recs.engine.replica import Replica
from stream_recs.models import blend, named_arrays
from stream_recs.models.ensemble import LABELS
from stream_recs.shop import Shop
from stream_recs.store.snapshots import Snapshot

from .scenes import START


@pytest.fixture(scope="module")
def trained():
    shop = Shop()
    with Recommender() as recs:
        recs.learn([*shop.catalogue(), *shop.events(2000, end=START)])
        with recs.engine.replica() as replica:
            return replica


@pytest.fixture
def arrays(trained):
    return {name: array.copy() for name, array in trained.snapshot().arrays.items()}


def restored(trained, arrays, labels=LABELS):
    """The arrays of a replica that has restored these."""
    replica = Replica(trained.settings)
    replica.restore(Snapshot({name: array.copy() for name, array in arrays.items()}, labels))
    return replica.snapshot().arrays


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name], name, strict=True)


def along(trained, axis):
    """The name of each array that has this axis, with each dimension at which it has it."""
    models = trained.models
    learned = [
        *named_arrays.learned_arrays(models.state, "state."),
        *named_arrays.learned_arrays(models.blend, "blend."),
    ]
    return [(name, dimension) for name, _, axes in learned for dimension, each in enumerate(axes) if each == axis]


@pytest.mark.parametrize(("axis", "label"), [("signal", "latent factors"), ("half-life", "4 h")])
def test_a_label_that_the_snapshot_lacks_starts_untrained(trained, arrays, axis, label):
    place, lacking, untrained = LABELS[axis].index(label), dict(arrays), Replica(trained.settings).snapshot().arrays
    for name, dimension in along(trained, axis):
        lacking[name] = np.delete(lacking[name], place, dimension)
    for name, dimension in along(trained, axis):
        position = (slice(None),) * dimension + (place,)
        arrays[name][position] = untrained[name][position] if untrained[name].shape == arrays[name].shape else 0
    labels = LABELS | {axis: [each for each in LABELS[axis] if each != label]}
    assert_same(restored(trained, lacking, labels), arrays)


@pytest.mark.parametrize("axis", LABELS)
def test_a_label_too_many_is_dropped_and_order_does_not_matter(trained, arrays, axis):
    other = dict(arrays)
    for name, dimension in along(trained, axis):
        other[name] = other[name].take([0, *reversed(range(len(LABELS[axis])))], dimension)
    assert_same(restored(trained, other, LABELS | {axis: ["dropped", *reversed(LABELS[axis])]}), arrays)


@pytest.mark.parametrize("name", ["state.popularity.counts", "state.factors.squared_gradients", "blend.covariance"])
def test_an_array_that_the_snapshot_lacks_starts_untrained(trained, arrays, name):
    untrained = blend.untrained().covariance if name == "blend.covariance" else np.zeros_like(arrays[name])
    assert arrays.pop(name).tobytes() != untrained.tobytes()
    assert_same(restored(trained, arrays), arrays | {name: untrained})


def test_an_array_too_many_is_dropped(trained, arrays):
    other = arrays | {"state.dropped.counts": np.ones((5, 2))}
    assert_same(restored(trained, other, LABELS | {"dropped": ["a", "b"]}), arrays)


FIELDS = [
    ("state.co_occurrence.pool", "before"),
    ("blend.metrics", "hit_rate"),
    ("registry.status", "is_lasting"),
]


@pytest.mark.parametrize(("name", "field"), FIELDS)
def test_a_field_that_the_snapshot_lacks_starts_untrained(trained, arrays, name, field):
    lacking = arrays | {name: recfunctions.drop_fields(arrays[name], field, usemask=False)}
    assert arrays[name][field].any()
    arrays[name][field] = 0
    assert_same(restored(trained, lacking), arrays)


@pytest.mark.parametrize("name", dict(FIELDS))
def test_a_field_too_many_is_dropped(trained, arrays, name):
    other = recfunctions.require_fields(arrays[name], [*arrays[name].dtype.descr, ("dropped", "<i8")])
    assert_same(restored(trained, arrays | {name: other}), arrays)
