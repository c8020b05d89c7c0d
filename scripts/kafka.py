"""A one-node Apache Kafka on loopback, for tests and benchmarks. It needs Java 17, and Maven to fetch it once.

python scripts/kafka.py install
python scripts/kafka.py run --port 9092

with Broker() as broker:
    print(broker.address)
"""

import argparse
import base64
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

VERSION = "4.1.2"
JARS = Path(__file__).resolve().parents[1] / ".cache" / "kafka" / VERSION
START_TIMEOUT = 120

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
    return JARS.is_dir() and shutil.which("java") is not None


def install() -> None:
    if JARS.is_dir():
        return
    JARS.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as folder:
        Path(folder, "pom.xml").write_text(POM)
        subprocess.run(["mvn", "-B", "-q", "dependency:copy-dependencies"], cwd=folder, check=True)
        Path(folder, "target", "dependency").rename(JARS)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Broker:
    """Runs while in a `with`. Its data outlives `stop` and `start`, and is deleted at the end.

    `address` is a plain listener. `listeners` adds one for each protocol named, such as SASL_SSL: see `addresses`.
    """

    def __init__(
        self, properties: Mapping[str, object] | None = None, port: int | None = None, listeners: tuple[str, ...] = ()
    ) -> None:
        self.address = f"127.0.0.1:{port or free_port()}"
        self.addresses = {"PLAINTEXT": self.address} | {name: f"127.0.0.1:{free_port()}" for name in listeners}
        controller = f"127.0.0.1:{free_port()}"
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

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="stream-recs-kafka-"))
        self._config, self.log = self.folder / "server.properties", self.folder / "broker.log"
        properties = {"log.dirs": self.folder / "data", **self.properties}
        self._config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.process = self._java("kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", self._config)
        try:
            self.process.wait()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def start(self) -> None:
        earlier = self.log.stat().st_size
        self.process = self._java("kafka.Kafka", self._config)
        deadline = time.monotonic() + START_TIMEOUT
        while b"Kafka Server started" not in (said := self.log.read_bytes())[earlier:]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start:\n{said[-3000:].decode(errors='replace')}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.process.send_signal(how)
        self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def _java(self, *arguments: str | Path) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            command = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-cp", JARS / "*", *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("action", choices=["install", "run"])
    parser.add_argument("--port", type=int, default=9092)
    arguments = parser.parse_args()
    install()
    if arguments.action == "run":
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), Broker(port=arguments.port) as broker:
            print(f"Kafka {VERSION} is at {broker.address}. Its data is deleted when it stops.", flush=True)
            broker.process.wait()
            sys.exit(f"Kafka stopped:\n{broker.log.read_text()[-3000:]}")


if __name__ == "__main__":
    main()
