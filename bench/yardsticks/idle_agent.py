"""A Faust agent that takes messages one at a time and does nothing with them: idle_agent BROKER TOPICS MESSAGES."""

import os
import sys
import tempfile
import time
from collections.abc import AsyncIterable

import faust


def main(broker: str, topics: str, messages: int, folder: str) -> None:
    app = faust.App(f"idle-{os.getpid()}", broker=f"kafka://{broker}", datadir=folder, topic_disable_leader=True)

    @app.agent(app.topic(f"{topics}.ratings", f"{topics}.clicks", value_serializer="raw"))
    async def nothing(stream: AsyncIterable[bytes]) -> None:
        seen, began = 0, 0.0
        async for _ in stream:
            seen += 1
            if seen == 1:
                began = time.perf_counter()
            if seen == messages:
                print(f"events a second: {seen / (time.perf_counter() - began)};", flush=True)

    sys.argv[1:] = ["worker", "--without-web"]  # or it would listen on every address
    app.main()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]), folder)
