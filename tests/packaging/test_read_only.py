"""The commands as in a read-only container: every mount is read-only, and the uid is one with no home."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from stream_recs import Recommender
from stream_recs.shop import Shop
from stream_recs.store.server import free_port
from tests.kafka.servers import wait_until

# The user may read anything, since the checkout and Python may be in root's home.
CONFINE = """set -e
for point in $(findmnt --raw --noheadings --output TARGET --options rw); do mount -o remount,bind,ro "$point"; done
if [ -n "$WRITABLE" ]; then mount -t tmpfs -o size=50m tmpfs "$WRITABLE"; fi
exec setpriv --reuid 54321 --regid 54321 --clear-groups --inh-caps +dac_read_search --ambient-caps +dac_read_search "$@"
"""
LOG = "".join(json.dumps(event) + "\n" for event in Shop().events(2000))


@pytest.fixture
def start(unshare, redis_url, namespace):
    with Recommender() as recs:
        recs.engine.start()  # compiles the kernels, as the image's build does

    def start_python(*arguments, **variables):
        settings = {"STREAM_RECS_REDIS_URL": redis_url, "STREAM_RECS_NAMESPACE": namespace, "NUMBA_DEBUG_CACHE": "1"}
        command = [unshare, "--mount", "sh", "-c", CONFINE, "sh", sys.executable, *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = stack.enter_context(subprocess.Popen(command, env=os.environ | settings | variables, **pipes))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start_python


def finish(process, text="", exit_code=0):
    printed, _ = process.communicate(text)
    assert process.returncode == exit_code, printed
    return printed


def assert_nothing_was_compiled(printed):
    assert "data loaded from" in printed
    assert "data saved to" not in printed
    assert "cannot be saved" not in printed


def test_the_demo_uses_the_images_kernels_and_a_real_server(start):
    printed = finish(start("-m", "stream_recs", "demo", "--events", 1000))
    assert "Running on a private Redis" in printed
    assert_nothing_was_compiled(printed)


def test_a_writable_home_does_not_hide_the_images_kernels(start, tmp_path):
    home = dict.fromkeys(("WRITABLE", "HOME", "XDG_CACHE_HOME"), str(tmp_path))
    printed = finish(start("-m", "stream_recs", "load", "-", **home), LOG)
    assert "Learned 2,000 events" in printed
    assert_nothing_was_compiled(printed)


def test_a_kernel_that_can_be_saved_nowhere_still_runs(start, tmp_path):
    source = "from stream_recs.models.kernel import kernel\n\nprint(kernel(lambda x: x + 1)(41))\n"
    (tmp_path / "new.py").write_text(source)
    warning, result = finish(start(tmp_path / "new.py")).splitlines()
    assert ("set NUMBA_CACHE_DIR" in warning, result) == (True, "42")


def test_publish_a_worker_and_serve_need_nothing_writable(start, mock_broker):
    port = free_port()
    finish(start("-m", "stream_recs", "publish", "-", "--kafka", mock_broker), LOG)
    running = [
        start("-m", "stream_recs", *line) for line in (["worker", "--kafka", mock_broker], ["serve", "--port", port])
    ]
    assert any("Ready." in line for line in running[1].stdout)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as http:
        http.post("/v1/events", json={"user": "a", "item": "b"}).raise_for_status()
        wait_until(
            lambda: running[0].poll() is not None or http.get("/v1/stats").json()["events"] == 2001, "all is learned"
        )
    for process in running:
        process.terminate()
    assert_nothing_was_compiled(finish(running[0]))
    finish(running[1])


def test_only_a_large_input_asks_for_a_temporary_folder(start):
    assert "Learned 2,000 events" in finish(start("-m", "stream_recs", "load", "-"), LOG)
    assert "2,000 events" in finish(start("-m", "stream_recs", "evaluate", "-", "--requests", 100), LOG)
    printed = finish(start("-m", "stream_recs", "load", "-"), LOG + ("x" * 900_000 + "\n") * 40, exit_code=1)
    assert printed.startswith("Error: this input needs a temporary folder, and none can be written")
    assert printed.count("\n") == 1
