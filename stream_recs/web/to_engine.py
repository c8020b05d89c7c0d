"""Posted events go straight to the engine. One thread learns them, so requests that wait together share a commit."""

import asyncio
import logging
import math
import queue
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from prometheus_client import CollectorRegistry

from stream_recs.engine.metrics import WriterMetrics
from stream_recs.errors import StreamRecsError, Unavailable
from stream_recs.ingest.batch import Batch
from stream_recs.recommender import Recommender
from stream_recs.web.backfill import Backfill
from stream_recs.web.replies import Verdict, verdicts_of

IDLE_REFRESH_EVERY = 0.25  # seconds
# A round commits the waiting posts, refreshes the lists, and then replies.
ROUND_EVENTS = 10_000  # posts stop joining a round at this many, so that none waits long for its reply
MAX_WAITING_EVENTS = 100_000
STUCK_AFTER = 10.0  # seconds in one round

log = logging.getLogger(__name__)


@dataclass
class Post:
    events: list[object]
    arrived: float = field(default_factory=time.time)
    stored: int = 0  # how many of them are stored so far
    verdicts: list[Verdict] = field(default_factory=list)  # of those. A mapping may make several events of one
    answer: Future[list[Verdict]] = field(default_factory=Future)

    @property
    def is_stored(self) -> bool:
        return self.stored == len(self.events)

    def add_to(self, batch: Batch) -> tuple[int, int]:
        """Add as many of the unstored events as fit. Returns where they end, and how many places they took."""
        size, index = len(batch), self.stored
        while index < len(self.events) and not batch.is_full:
            batch.add(self.events[index], index, self.arrived)
            index += 1
        return index, len(batch) - size


class ToEngine:
    """Use it in an `async with`, once the engine has started."""

    def __init__(self, recs: Recommender, registry: CollectorRegistry) -> None:
        self._engine, self._metrics = recs.engine, WriterMetrics(recs.engine, "http", registry)
        self._posts: queue.SimpleQueue[Post] = queue.SimpleQueue()
        self._waiting_events = 0
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._failure: str | None = None  # of the last round
        self._round_began = math.inf

    @property
    def trouble(self) -> str | None:
        is_stuck = time.monotonic() > self._round_began + STUCK_AFTER
        return "the engine is waiting for Redis" if is_stuck else self._failure

    async def __aenter__(self) -> Self:
        self._thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        await asyncio.to_thread(self._thread.join)

    async def submit(self, events: list[object]) -> list[Verdict]:
        """Return once the events are stored and their users' lists reflect them."""
        if self._waiting_events + len(events) > MAX_WAITING_EVENTS:
            raise Unavailable("too many events are waiting to be learned: try again shortly")
        self._posts.put(post := Post(events))
        self._waiting_events += len(events)
        try:
            return await asyncio.wrap_future(post.answer)
        finally:
            self._waiting_events -= len(events)

    def _run(self) -> None:
        more_to_do, backfill = False, Backfill(pause=IDLE_REFRESH_EVERY)
        while not self._stopping:
            posts = self._next_posts(0 if more_to_do else IDLE_REFRESH_EVERY)
            events, arrived = sum(len(post.events) for post in posts), posts[0].arrived if posts else 0
            more_to_do, trouble, self._round_began = False, None, time.monotonic()
            try:
                self._commit(posts)
                if backfill.should_hurry(events, arrived):
                    self._engine.refresh(hurried=True)  # maintenance waits, since the next post is near
                else:
                    more_to_do = self._engine.refresh(hurried=not self._posts.empty())
                self._metrics.refreshed(lag=self._posts.qsize())
            except StreamRecsError as error:
                trouble = str(error)
            except Exception:  # this thread must outlive a bug, or every later request would wait for ever
                trouble = "the engine failed: see the server's log"
                log.exception("the engine failed")
            if trouble != self._failure:
                log.warning(trouble or "learning again")
            self._failure, self._round_began = trouble, math.inf
            backfill.record(events, arrived, time.time())
            for post in posts:
                if post.is_stored:  # even if the refresh failed: a later one updates its lists
                    post.answer.set_result(post.verdicts)
                else:
                    post.answer.set_exception(Unavailable(trouble))

    def _next_posts(self, timeout: float) -> list[Post]:
        posts, events = list[Post](), 0
        with suppress(queue.Empty):
            while events < ROUND_EVENTS:
                post = self._posts.get(timeout=0 if posts else timeout)
                if post.answer.set_running_or_notify_cancel():
                    posts.append(post)
                    events += len(post.events)
        return posts

    def _commit(self, posts: list[Post]) -> None:
        """Commit the events in order. A batch may hold several posts, and a post may span several batches."""
        while unstored := [post for post in posts if not post.is_stored]:
            batch = self._engine.batch()
            added = [post.add_to(batch) for post in unstored]
            batch.rejects[:] = [reject._replace(origin=f"http[{reject.origin}]") for reject in batch.rejects]
            report = self._engine.commit(batch)
            self._metrics.committed(report, unstored[0].arrived)
            verdicts = iter(verdicts_of(report))
            for post, (end, places) in zip(unstored, added, strict=True):
                post.stored = end
                post.verdicts += islice(verdicts, places)
