"""Click logs of any size. They come from hashes of the row numbers, so every run gets the same."""

import json
import random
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


def rapid(path: Path, events: int, users: int, items: int, rate: int) -> Log:
    """`rate` clicks a second, of users and items as skewed as in `skewed`. A user's clicks come at random times."""
    return _write(
        path,
        f"""
        with clicks as (select n, floor({users} * draw(n, 1) ^ 2)::bigint as who from range({events}) rows(n))
        select who,
            if(
                draw(n, 2) < 0.5,
                floor({items} * draw(n, 3) ^ 5),
                (floor({items} * draw(who, 4) ^ 3) + floor(50 * draw(n, 5))) % {items}
            ) as what,
            n / {rate} as second
        from clicks
        """,
        time_type="decimal(16, 6)",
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


def with_orders(log: Log) -> Log:
    """The log with a tenth of its users' days turned into orders, whose lines share a time."""
    with duckdb.connect() as database:
        database.read_csv(str(log.path)).to_table("clicks")
        database.sql(
            f"""
            select "user", item, if(is_order, 'purchase', kind) as kind, rating,
                if(is_order, max(ts) over (partition by "user", ts // {DAY}), ts) as ts
            from (select *, md5_number_lower("user" || ts // {DAY}) % 10 = 0 as is_order from clicks) order by 5, 1, 2
            """
        ).write_csv(str(log.path))
    return Log.read(log.path)


def catalogue(path: Path, items: int) -> Path:
    """JSON Lines. Half of the items are outdoor ones. All of those are for the garden, and one in 1,000 of the rest."""
    draws = random.Random(0)
    with path.open("w") as file:
        for k in range(items):
            is_outdoor = draws.random() < 0.5
            tags = [f"category {draws.randrange(40)}", "outdoor" if is_outdoor else "indoor"]
            attributes = {
                "price": round(draws.lognormvariate(3, 1.3), 2),
                "stock": [country for country in ("uk", "de", "fr") if draws.random() < 0.85],
                "brand": f"brand {draws.randrange(2000)}",
                "rating": draws.randrange(10, 51) / 10,
                "image": f"https://shop.example/images/products/{k}.jpg",
            }
            event = {
                "kind": "item",
                "item": f"i{k}",
                "ts": START,
                "title": " ".join(f"word{int(20_000 * draws.random() ** 3)}" for _ in range(4)),
                "tags": [*tags, "garden"] if is_outdoor or draws.random() < 0.001 else tags,
                "attributes": attributes,
            }
            print(json.dumps(event), file=file)
    return path


def _write(path: Path, clicks: str, time_type: str = "bigint") -> Log:
    with duckdb.connect() as database:
        database.execute("create macro draw(key, salt) as md5_number_lower(key || ':' || salt) / 2 ^ 64")
        database.sql(
            f"""
            select 'u' || who as "user", 'i' || what::bigint as item, 'click' as kind, null as rating,
                ({START} + second)::{time_type} as ts
            from ({clicks}) order by ts, who, what
            """
        ).write_csv(str(path))
    return Log.read(path)
