"""Makes the lists that lookups read. They are derived data: written after the commit, and again if that was lost."""

import json
from collections.abc import Sequence

import numpy as np

from stream_recs import neighbourhood, on_demand
from stream_recs.engine.replica import Replica
from stream_recs.models.arrays import TOUCH, Array, best_first, starts_of, touched
from stream_recs.models.blend import AUDIENCES
from stream_recs.models.ranking import NEIGHBOURS, NEVER
from stream_recs.store import catalogue, encoding
from stream_recs.store.connection import Store
from stream_recs.store.turn import Turn

HOT_ITEMS = 220


def user_lists(store: Store, replica: Replica, profiles: dict[str, bytes]) -> list[bytes]:
    touches, starts = encoding.joined(list(profiles.values()), TOUCH)
    if not (standing := touched(touches)).all():
        touches, starts = touches[standing], starts_of(standing)[starts]
    model = replica.settings.model
    if model == "blend":
        return replica.blend_lists(touches, starts)
    each = zip(profiles, np.split(touches, starts[1:-1]), strict=True)
    if model in on_demand.LEARNED_MODELS:
        return [on_demand.learned_list(replica, own, model) for _, own in each]
    return [on_demand.rated_list(store, user, own, model) for user, own in each]


def what_is_hot(replica: Replica) -> dict[str, bytes | str | float]:
    """For each audience the items that popularity alone ranks highest; the clock; and the blend's own report."""
    priors, boosts = replica.priors()[: len(AUDIENCES)], replica.registry.boosts
    if boosts:
        priors = priors.copy()
        priors[:, list(boosts)] += np.log(np.array(list(boosts.values())).clip(min=1e-12))
    fields: dict[str, bytes | str | float] = {
        "clock": replica.registry.clock,
        "blend": json.dumps(replica.models.summary()),
    }
    for audience, prior in zip(AUDIENCES, priors, strict=True):
        best = best_first(prior, HOT_ITEMS)
        best = best[prior[best] > NEVER / 2]
        fields[audience] = encoding.hot_list(best, prior[best])
    return fields


class NeighbourLists:
    """Some items' cached neighbours, and their places on the shelves."""

    def __init__(self, store: Store, replica: Replica, items: Array) -> None:
        self.registry, self.items, metric = replica.registry, items, replica.settings.similarity
        self.ranks = replica.models.shelf_ranks(items, replica.registry.age)
        self.has_users = replica.models.state.popularity.users[items] > 0
        if metric in ("blend", "co-occurrence"):
            found, lengths = replica.models.neighbour_lists(items, NEIGHBOURS, metric == "blend")
            self.lists = encoding.split(
                encoding.plain_entries(found["item"], found["score"], found["support"]), lengths
            )
        else:
            nearest = (neighbourhood.of_item(store, item, metric).best(NEIGHBOURS) for item in items.tolist())
            self.lists = [encoding.plain_entries(*neighbours).tobytes() for neighbours in nearest]

    def write(self, turn: Turn) -> None:
        names, listings = self.registry.names, self.registry.listings
        columns: tuple[Sequence[int], ...] = self.items.tolist(), self.has_users.tolist()
        rows = list(zip(*columns, encoding.codes(self.items), self.lists, self.ranks.tolist(), strict=True))
        rows = [row for row in rows if names[row[0]] is not None]
        turn.write_pairs("HSET", turn.keys.similar, ((code, packed) for _, _, code, packed, _ in rows if packed))
        turn.write_all("HDEL", turn.keys.similar, (code for _, _, code, packed, _ in rows if not packed))
        catalogue.shelve(turn, ((code, rank, listings.get(item)) for item, used, code, _, rank in rows if used))
        catalogue.unshelve(turn, [item for item, used, *_ in rows if not used and item not in listings])
