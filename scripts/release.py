"""The code of the last release, from this checkout's history, for tests and benchmarks to run beside today's."""

import subprocess
import sys
import tempfile
from pathlib import Path

COMMIT = "8f71162"
CHECKOUT = Path(__file__).resolve().parents[1]
KAFKA_LIBRARIES = ["aiokafka==0.14.0", "async-timeout==5.0.1", "faust-streaming==0.15.3"]  # from its constraints.txt


def unpacked(commit: str = COMMIT) -> Path | None:
    """The folder that holds its package, unless the history lacks it. It is kept, for numba's cache."""
    folder = CHECKOUT / ".cache" / "releases" / commit
    if not folder.is_dir():
        archive = subprocess.run(["git", "archive", commit, "stream_recs"], cwd=CHECKOUT, capture_output=True)
        if archive.returncode:
            return None
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial_folder = Path(tempfile.mkdtemp(dir=folder.parent))
        subprocess.run(["tar", "-x", "-C", partial_folder], input=archive.stdout, check=True)
        partial_folder.rename(folder)
    return folder


def launcher(folder: Path) -> list[str]:
    """Python's arguments that run its command line, with its own Kafka libraries: it cannot import later ones."""
    libraries = folder.with_name(f"{COMMIT}-{sys.implementation.cache_tag}")
    if not libraries.is_dir():
        partial_folder = tempfile.mkdtemp(dir=folder.parent)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", partial_folder]
        subprocess.run([*install, *KAFKA_LIBRARIES], check=True)
        Path(partial_folder).rename(libraries)
    paths = [str(folder), str(libraries)]
    return ["-c", f"import sys; sys.path[:0] = {paths!r}; from stream_recs.cli import main; main()"]
