"""What all users' lookups share: each audience's hot list, the clock, and the blend's report of itself."""

import msgspec
import numpy as np

from stream_recs.engine.replica import Replica
from stream_recs.models import blend, signals
from stream_recs.models.audiences import AUDIENCES, STRANGER
from stream_recs.store import encoding, lists, reports
from stream_recs.store.transaction import Transaction

# Every interaction moves every prior a little, so a hot list is written again only once this share of its probability
# has moved. The strangers' list is shown as it is, as trending: it is also written whenever it has other items, or its
# first ones are in another order.
MAX_DRIFT = 0.01
EXACT_TRENDING = 20

_FAMILIES = msgspec.json.encode(signals.families())


class HotLists:
    def __init__(self, replica: Replica) -> None:
        self._commit, self._catalogue_changed_at = replica.registry.commit, replica.catalogue_changed_at
        self._models, self._hot = replica.models, replica.models.hot().lists
        summary = blend.summary(replica.models.blend)
        self._values = {
            "clock": repr(replica.registry.clock.now).encode(),
            "families": _FAMILIES,
            **{reports.blend_field(audience): msgspec.json.encode(own) for audience, own in summary.items()},
            **{AUDIENCES[audience]: encoding.hot_list(*hot) for audience, hot in self._hot.items()},
        }

    def write(self, transaction: Transaction) -> None:
        """Write what has changed, unless another writer has written newer lists."""
        head = transaction.head
        if head.trending >= self._commit:
            return
        stored = lists.read_shared(transaction.store, list(self._values))
        changed = {name: value for name, value in self._values.items() if value != stored[name]}
        may_drift = self._catalogue_changed_at <= head.trending  # a new boost must show at once
        for audience, hot in self._hot.items():
            name = AUDIENCES[audience]
            if name in changed and may_drift and _is_close(stored[name], changed[name], audience == STRANGER):
                del changed[name]
            if name in changed and audience != STRANGER:
                changed[f"{name} vectors"] = encoding.vector_digits(self._models.hot_vectors(hot)).tobytes()
        lists.write_shared(transaction, changed)
        head.trending = self._commit


def _is_close(old: bytes, new: bytes, is_trending: bool) -> bool:
    """Whether two packed hot lists differ by less than MAX_DRIFT, in total variation distance."""
    if len(old) != len(new):
        return False
    codes, priors = encoding.read_hot_list(old + new)
    (old_codes, new_codes), probabilities = codes.reshape(2, -1), np.exp(priors).reshape(2, -1)
    order = np.argsort(new_codes)
    places = order.take(np.searchsorted(new_codes, old_codes, sorter=order), mode="clip")  # of old items in the new
    is_in_both = new_codes[places] == old_codes
    if is_trending and not (
        is_in_both.all() and np.array_equal(old_codes[:EXACT_TRENDING], new_codes[:EXACT_TRENDING])
    ):
        return False
    unmoved = np.minimum(probabilities[0], probabilities[1, places]) @ is_in_both
    return bool(2 * unmoved > (1 - MAX_DRIFT) * probabilities.sum())
