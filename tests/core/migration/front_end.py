"""A front-end that has the read-only rights of the manual."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import redis

from .traffic import ITEMS

CLIENTS = Path(__file__).parents[3] / "docs" / "clients.md"
READ_ONLY = re.search(r"^ACL SETUSER front-end (.*)", CLIENTS.read_text(), re.MULTILINE)[1]


def read_only_url(server):
    server.client.execute_command("ACL", "SETUSER", "front-end", *READ_ONLY.split())
    return server.url.replace("//", "//front-end:PASSWORD@")


@contextmanager
def looking_up(url):
    """Call the functions as a front-end does, without a pause. Every call must give a full list."""
    calls = [("recs_for_user", user) for user in ("critic", "collector", "stranger")]
    calls += [("recs_similar", ITEMS[0]), ("recs_for_items", json.dumps(ITEMS[:2])), ("recs_trending",)]
    is_over = threading.Event()

    def look_up():
        for function, *arguments in calls:
            assert len(json.loads(client.fcall_ro(function, 1, "recs", *arguments, 10))["items"]) == 10

    def keep_looking_up():
        while not is_over.wait(0.002):
            look_up()

    with redis.Redis.from_url(url, protocol=2) as client, ThreadPoolExecutor(1) as thread:
        look_up()
        lookups = thread.submit(keep_looking_up)
        try:
            yield
        finally:
            is_over.set()
        lookups.result()
        look_up()
