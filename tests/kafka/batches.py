"""Record batches made by hand, for shapes that a client does not make on request."""

import asyncio

from aiokafka import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}


def batch_of(values, codec="none", key=None, headers=()):
    builder = DefaultRecordBatchBuilder(2, CODECS[codec], False, -1, -1, -1, 2**31 - 1)
    for offset, value in enumerate(values):
        builder.append(offset, None, key, value, list(headers))
    return bytes(builder.build())


def with_checksum(batch):
    """It is at byte 17, and covers all that follows it."""
    return batch[:17] + calc_crc32c(batch[21:]).to_bytes(4) + batch[21:]


def stored_batches(broker, topic):
    """Those of partition 0, from the broker's files."""
    for path in sorted(broker.folder.glob(f"data/{topic}-0/*.log")):
        try:
            segment = path.read_bytes()
        except FileNotFoundError:  # compaction has just replaced it
            continue
        while segment:
            end = 12 + int.from_bytes(segment[8:12])
            yield segment[:end]
            segment = segment[end:]


def produce(broker, topic, batches, partitions=(0,)):
    """Append each of the batches to each of the partitions."""

    async def append(client, partition, batch):
        reply = await client.send(broker.id, ProduceRequest(None, -1, 60_000, [(topic, [(partition, batch)])]))
        return reply.topics[0][1][0][1]

    async def send():
        client = AIOKafkaClient(bootstrap_servers=broker.address)
        await client.bootstrap()
        for batch in batches:
            for partition in partitions:
                while (error := await append(client, partition, batch)) in (3, 6):  # a new partition is not ready yet
                    await asyncio.sleep(0.05)
                assert not error
        await client.close()

    asyncio.run(send())
