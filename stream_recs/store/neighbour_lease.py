"""Lets a group of workers take turns to rewrite many items' neighbours, which would otherwise be every worker's job.

It only saves work: two writers that do it at once do no harm.
"""

from stream_recs.store.connection import Store

AT_WORK, RESTING = b"at work", b"resting"
LEASE = 10  # seconds for which a worker that has died at it holds up the others


def take(hub: Store, cuts_rest_short: bool) -> bool:
    """False while another worker is at it, and as a rule during the rest that follows."""
    key = hub.keys.neighbour_lease
    if hub.redis.set(key, AT_WORK, nx=True, ex=LEASE):
        return True
    return (
        cuts_rest_short and hub.redis.get(key) == RESTING and hub.redis.set(key, AT_WORK, ex=LEASE, get=True) != AT_WORK
    )


def renew(hub: Store) -> None:
    hub.redis.set(hub.keys.neighbour_lease, AT_WORK, ex=LEASE)


def rest(hub: Store, seconds: float) -> None:
    hub.redis.set(hub.keys.neighbour_lease, RESTING, px=round(1000 * seconds))
