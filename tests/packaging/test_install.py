"""Installs the package outside the checkout, with only the dependencies that it declares, and runs the demo."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, with_pip=True)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_demo_works_once_installed(scripts, source, need, tmp_path):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)  # by way of the sdist
        (package,) = tmp_path.glob("*.whl")
    else:
        need(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
        package = f"git+{ROOT.as_uri()}"
    pip = [scripts / "pip", "--quiet"]
    subprocess.run([*pip, "uninstall", "--yes", "stream-recs"], check=True)
    subprocess.run([*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", package], check=True)

    bare = os.environ | {"PATH": str(scripts), "NUMBA_CACHE_DIR": str(scripts.parent / "numba")}
    demo, commands = (
        subprocess.check_output([scripts / "stream-recs", word], cwd=tmp_path, env=bare, text=True)
        for word in ("demo", "--help")
    )
    assert "fakeredis" in demo
    assert "3.3478" in demo
    assert "evaluate" in commands


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pinned = {canonicalize_name(pin.partition("==")[0]) for pin in pins if "==" in pin}
    needed = set()

    def follow(requirements, extras):
        for each in map(Requirement, requirements):
            applies = not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
            if applies and (key := (canonicalize_name(each.name), *sorted(each.extras))) not in needed:
                needed.add(key)
                follow(distribution(each.name).requires or (), each.extras)

    follow(project["dependencies"] + project["optional-dependencies"]["dev"], ())
    assert {name for name, *_ in needed} - pinned == {project["name"]}  # `dev` includes another extra
