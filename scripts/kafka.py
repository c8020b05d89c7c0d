"""Apache Kafka on loopback, of one broker or three, for tests and benchmarks. It needs Java 25, and Maven at first.

python scripts/kafka.py install
python scripts/kafka.py run --port 9092

with Broker() as broker:
    print(broker.address)
"""

import asyncio
import base64
import os
import signal
import sys
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

if not __package__:  # it is run by its path, and its own folder would hide the package `kafka`
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from scripts import java
from scripts.java import START_TIMEOUT, free_port

VERSION = "4.4.0"
JARS = java.CACHE / "kafka" / VERSION

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def installed() -> bool:
    return java.can_run(JARS)


def install() -> None:
    def download(folder: Path) -> Path:
        (folder / "pom.xml").write_text(POM)
        java.maven(folder, "dependency:copy-dependencies")
        return folder / "target" / "dependency"

    java.install_once(JARS, download)


class Broker(java.Server):
    """`address` is a plain listener. `listeners` adds one for each protocol, such as SASL_SSL: see `addresses`."""

    name = f"Kafka {VERSION}"
    java_options: tuple[str, ...] = ("-Xmx1g",)
    format_options: tuple[str, ...] = ()

    def __init__(
        self, properties: Mapping[str, object] | None = None, port: int | None = None, listeners: tuple[str, ...] = ()
    ) -> None:
        self.address = f"127.0.0.1:{port or free_port()}"
        self.addresses = {"PLAINTEXT": self.address} | {name: f"127.0.0.1:{free_port()}" for name in listeners}
        self.controller = controller = f"127.0.0.1:{free_port()}"
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        advertised = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{advertised},CONTROLLER://{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{n}:{n}" for n in self.addresses)]),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            **(properties or {}),
        }

    @property
    def id(self) -> int:
        return int(str(self.properties["node.id"]))

    def _first_start(self) -> None:
        self._config, properties = self.folder / "server.properties", {"log.dirs": self.folder / "data"}
        self._config.write_text("".join(f"{name}={value}\n" for name, value in (properties | self.properties).items()))
        options = (f"--cluster-id={self.cluster_id}", "-c", str(self._config), *self.format_options)
        self._run_class("kafka.tools.StorageTool", "format", *options)
        self.process.wait()
        self.start()

    def start(self) -> None:
        earlier = self.log.stat().st_size
        self._run_class("kafka.Kafka", self._config)
        self._wait_until(lambda: b"Kafka Server started" in self.log.read_bytes()[earlier:])

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        """It keeps its connections and accepts new ones, and answers nothing."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)  # its threads take a moment

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def ask(self, request: Any) -> Any:
        """This broker's own reply to one of aiokafka's requests."""
        from aiokafka.conn import create_conn  # here, so that `install` needs no package

        async def send() -> Any:
            host, _, port = self.address.partition(":")
            connection = await create_conn(host, int(port))
            try:
                return (await connection.send(request)).to_object()
            finally:
                await connection.close()

        return asyncio.run(send())

    def _run_class(self, *arguments: str | Path) -> None:
        self._run_java(*self.java_options, "-XX:+UseSerialGC", "-cp", JARS / "*", *arguments)


class Cluster:
    """Three `brokers`, which run while in a `with`. Each is also a controller, so any two keep the quorum.

    Topics get three replicas, of which two must be in sync. To take one partition offline, `place` it on a single
    broker, and kill or freeze that one.
    """

    def __init__(self, properties: Mapping[str, object] | None = None) -> None:
        self.brokers = [Broker({"node.id": number}) for number in (1, 2, 3)]
        self.address = ",".join(broker.address for broker in self.brokers)
        shared = {
            "controller.quorum.voters": ",".join(f"{broker.id}@{broker.controller}" for broker in self.brokers),
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "replica.lag.time.max.ms": 5000,
            "default.replication.factor": 3,
            "min.insync.replicas": 2,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
        }
        for broker in self.brokers:
            broker.properties |= {**shared, **(properties or {})}
            broker.cluster_id = self.brokers[0].cluster_id
            broker.java_options = ("-Xmx384m", "-XX:TieredStopAtLevel=1")
            # With this feature, a partition that was moved to one broker may get no leader after that one is killed.
            broker.format_options = ("--feature", "eligible.leader.replicas.version=0")

    def __enter__(self) -> Self:
        try:
            with ThreadPoolExecutor() as threads:  # together, since none is ready before there is a quorum
                list(threads.map(Broker.__enter__, self.brokers))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers:
            broker.__exit__()

    def place(self, topic: str, partition: int, brokers: Sequence[Broker]) -> None:
        """Move a partition's replicas to these brokers, and wait until that is done. Every broker must be up."""
        from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest

        replicas = [broker.id for broker in brokers]
        self.brokers[0].ask(AlterPartitionReassignmentsRequest(10_000, [(topic, [(partition, replicas)])]))
        self._wait_until(lambda states: {*states[topic, partition]["replicas"]} == {*replicas})

    def wait_until_in_sync(self) -> None:
        """Until every replica has caught up, after which another broker can be spared. Every broker must be up."""
        self._wait_until(lambda states: all({*state["isr"]} == {*state["replicas"]} for state in states.values()))

    def _wait_until(self, holds: Callable[[dict[tuple[str, int], Any]], bool]) -> None:
        """Until every broker knows of all three, and says so of the partitions."""
        from aiokafka.protocol.metadata import MetadataRequest

        def agrees(broker: Broker) -> bool:
            reply = broker.ask(MetadataRequest())
            states = {(t["topic"], state["partition"]): state for t in reply["topics"] for state in t["partitions"]}
            return len(reply["brokers"]) == len(self.brokers) and holds(states)

        deadline = time.monotonic() + START_TIMEOUT
        while not all(map(agrees, self.brokers)):
            if time.monotonic() > deadline:
                raise RuntimeError("the partitions' replicas did not settle")
            time.sleep(0.1)


if __name__ == "__main__":
    java.command_line(__doc__, install, lambda port: Broker(port=port), 9092)
