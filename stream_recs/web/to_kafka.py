"""Posted events go to the topics, for the workers to learn."""

import asyncio
from typing import Any, Self

from stream_recs.batch import Batch, Report
from stream_recs.kafka.producer import Producer
from stream_recs.store.connection import Store
from stream_recs.web.replies import Verdict, verdicts_of


class ToKafka:
    """Use it in an `async with`."""

    trouble = None  # lists can be read while Kafka is down, so that alone does not make the server unready

    def __init__(self, store: Store) -> None:
        self._store, self._producer = store, Producer(store.settings)
        self._adopted = False

    async def __aenter__(self) -> Self:
        await self._producer.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._producer.__aexit__()

    async def submit(self, events: list[Any]) -> list[Verdict]:
        """Return once Kafka has the good events, and its topic of dead letters the bad ones."""
        batch = await asyncio.to_thread(self._check, events)
        await self._producer.send_dead_letters(batch.rejects)  # first, so that its failure counts nothing twice
        await self._producer.send([events[valid.place] for valid in batch.events])
        return verdicts_of(Report(len(batch.events), batch.rejects, []))

    def _check(self, events: list[object]) -> Batch:
        """By the rating scale and the kinds that the workers use, which are known once they have written."""
        if not self._adopted:
            with self._store.explained():
                self._adopted = self._store.adopt_settings()
        batch = Batch(self._store.settings)
        for place, event in enumerate(events):
            batch.add(event, f"http[{place}]")
        return batch
