"""Click logs of any size. They come from hashes of the row numbers, so every run gets the same."""

from pathlib import Path

import duckdb

from bench.logs import Log

START, DAY = 1_600_000_000, 86_400
ITEMS_A_USER = 10  # in a `wide` log


def skewed(path: Path, events: int, users: int, items: int) -> Log:
    """A month in which a few users and items have much of the traffic, and every one has some.

    Users come in visits of a few clicks. Half of the clicks go to what is popular, and half to the user's taste.
    """
    return _write(
        path,
        f"""
        with clicks as (
            select n, if(n < {users}, n, floor({users} * draw(n, 1) ^ 2))::bigint as who from range({events}) rows(n)
        ), visits as (
            select *, (row_number() over (partition by who order by n) - 1) // 8 as visit from clicks
        )
        select who,
            case when n >= {events - items} then {events - 1} - n
                when draw(n, 2) < 0.5 then floor({items} * draw(n, 3) ^ 5)
                else (floor({items} * draw(who, 4) ^ 3) + floor(50 * draw(n, 5))) % {items}
            end as what,
            {30 * DAY} * draw(who, 10 + visit) + 600 * draw(n, 6) as second
        from visits
        """,
    )


def churning(path: Path, events: int, days: float) -> Log:
    """Steady traffic in which each visitor comes once, for five clicks, and each item is on show for a month."""
    new_items = events / 30
    return _write(
        path,
        f"""
        select n // 5 as who,
            floor({new_items} * (n / {events} + {30 / days} * (1 - draw(n, 1) ^ 2))) as what,
            {days * DAY} * n / {events} as second
        from range({events}) rows(n)
        """,
    )


def wide(path: Path, items: int) -> Log:
    """A day in which each item is clicked once. A lone click in each of the months before it ages the namespace."""
    return _write(
        path,
        f"""
        select n // {ITEMS_A_USER} as who, n as what, {DAY} * n / {items} as second from range({items}) rows(n)
        union all
        select -1, 0, -{30 * DAY} * n from range(1, 6) rows(n)
        """,
    )


def _write(path: Path, clicks: str) -> Log:
    with duckdb.connect() as database:
        database.execute("create macro draw(key, salt) as md5_number_lower(key || ':' || salt) / 2 ^ 64")
        database.sql(
            f"""
            select 'u' || who as "user", 'i' || what::bigint as item, 'click' as kind, null as rating,
                ({START} + second)::bigint as ts
            from ({clicks}) order by ts, who, what
            """
        ).write_csv(str(path))
    return Log.read(path)
