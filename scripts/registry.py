"""Apicurio Registry on loopback, for tests. It has Confluent's API. It needs Java 25, and Maven at first.

python -m scripts.registry install
python -m scripts.registry run --port 8081

with Apicurio() as registry:
    print(registry.url)
"""

import shutil
import urllib.request
from contextlib import suppress
from pathlib import Path

from scripts import java

VERSION = "2.3.1.Final"
HOME = java.CACHE / "apicurio" / VERSION


def installed() -> bool:
    return java.can_run(HOME)


def install() -> None:
    def download(folder: Path) -> Path:
        artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        java.maven(folder, "dependency:copy", artifact, f"-DoutputDirectory={folder}")
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder / "app")
        return folder / "app"

    java.install_once(HOME, download)


class Apicurio(java.Server):
    name = f"Apicurio {VERSION}"

    def __init__(self, port: int | None = None) -> None:
        self.port = port or java.free_port()
        self.url = self.address = f"http://127.0.0.1:{self.port}/apis/ccompat/v6"

    def start(self) -> None:
        properties = {
            "quarkus.http.host": "127.0.0.1",
            "quarkus.http.port": self.port,
            "quarkus.datasource.jdbc.url": f"jdbc:h2:file:{self.folder}/schemas;WRITE_DELAY=0",
        }
        options = ["-Xmx384m", "-XX:TieredStopAtLevel=1", *(f"-D{name}={value}" for name, value in properties.items())]
        self._run_java(*options, "-jar", HOME / f"apicurio-registry-app-{VERSION}-runner.jar")
        self._wait_until(self._answers)

    def _answers(self) -> bool:
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/subjects", timeout=10):
            return True
        return False


if __name__ == "__main__":
    java.command_line(__doc__, install, Apicurio, 8081)
