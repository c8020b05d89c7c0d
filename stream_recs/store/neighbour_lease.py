"""Lets a group of workers take turns to rewrite many items' neighbours, which would otherwise be every worker's job.

It only saves work: two writers that do it at once do no harm.
"""

from stream_recs.store.connection import Store

RESTING = b"resting"  # takes the place of the holder's name
LEASE = 10  # seconds for which a worker that has died at it holds up the others


def take(hub: Store, name: str, cuts_rest_short: bool) -> bool:
    """False while another worker is at it, and as a rule during the rest that follows."""
    key = hub.keys.neighbour_lease
    if hub.redis.set(key, name, nx=True, ex=LEASE):
        return True
    holder = hub.redis.get(key)
    if holder == RESTING and cuts_rest_short:
        return hub.redis.set(key, name, ex=LEASE, get=True) in (RESTING, None)
    return bool(holder == name.encode())  # its refresh has started again


def renew(hub: Store, name: str) -> None:
    hub.redis.set(hub.keys.neighbour_lease, name, ex=LEASE)


def rest(hub: Store, seconds: float) -> None:
    hub.redis.set(hub.keys.neighbour_lease, RESTING, px=round(1000 * seconds))
