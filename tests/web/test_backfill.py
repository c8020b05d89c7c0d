"""Which posts count as a backfill, during which the engine puts off similar items."""

from stream_recs.web.backfill import Backfill
from tests.kafka.servers import wait_until


def hurried(rounds):
    """Each round is its number of events and the pause before it. It takes a second."""
    backfill, now, answers = Backfill(pause=0.25), 100.0, []
    for events, pause in rounds:
        now += pause
        answers.append(backfill.should_hurry(events, now))
        now += 1
        backfill.record(events, now - 1, now)
    return answers


def test_only_a_long_run_of_large_posts_is_a_backfill():
    assert hurried([(1000, 0.01)] * 7) == [False] * 5 + [True] * 2
    assert not any(hurried([(1000, 0.5)] * 20))
    assert not any(hurried([(10, 0)] * 1000))


def test_an_endless_backfill_still_gets_full_refreshes():
    assert hurried([(5000, 0)] * 23) == [False, *[True] * 10, False, *[True] * 10, False]


def test_a_pause_ends_a_backfill_and_a_small_post_is_never_part_of_one():
    assert hurried([(5000, 0), (1000, 0), (1000, 1), (1000, 0)]) == [False, True, False, False]
    assert hurried([(5000, 0), (1000, 0), (1, 0)]) == [False, True, False]


def test_lists_are_fresh_during_a_backfill_and_similar_items_catch_up(serve):
    served = serve()
    served.post([{"user": f"u{k}", "item": f"i{k % 20}"} for k in range(5000)])
    served.post([{"user": "solo", "item": "i0"}, *({"user": f"v{k // 2}", "item": "xy"[k % 2]} for k in range(600))])
    assert "i0" not in served.items("/v1/users/solo/recommendations", n=200)

    def best_neighbour():
        (entry,) = served.http.get("/v1/items/x/similar?n=1").json()["items"]
        return entry["item"], entry["source"]

    wait_until(lambda: best_neighbour() == ("y", "blend"), "similar items catch up")
