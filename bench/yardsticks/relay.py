"""Copies each message from Kafka to a Redis hash, under its key: relay BROKER TOPICS HASH, with REDIS_URL set."""

import asyncio
import os
import sys

from aiokafka import AIOKafkaConsumer
from redis import Redis


async def main(broker: str, topics: str, key: str) -> None:
    redis, names = Redis.from_url(os.environ["REDIS_URL"]), (f"{topics}.ratings", f"{topics}.clicks")
    # By default, a busy partition can wait half a second behind a request for idle ones.
    consumer = AIOKafkaConsumer(*names, bootstrap_servers=broker, auto_offset_reset="earliest", fetch_max_wait_ms=10)
    async with consumer:
        while True:
            if fetched := await consumer.getmany(timeout_ms=1000):
                redis.hset(
                    key, mapping={record.key: record.value for records in fetched.values() for record in records}
                )


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
