"""docker-compose.yml, without a Docker engine: as Compose reads it, and with its commands run on loopback."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from scripts import kafka
from stream_recs.store.server import find_server, free_port

ROOT = Path(__file__).parents[2]
KEY = "a-secret"


@pytest.fixture
def read_compose(need):
    program = need(shutil.which("docker-compose"), "docker-compose")

    def read(**variables):
        command = [program, "--env-file", os.devnull, "--profile", "sample", "config", "--format", "json"]
        return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)

    return read


@pytest.fixture
def services(read_compose):
    return json.loads(read_compose(STREAM_RECS_API_KEY=KEY).stdout)["services"]


def test_it_refuses_to_start_without_an_api_key(read_compose):
    refusal = read_compose()
    assert refusal.returncode
    assert "STREAM_RECS_API_KEY" in refusal.stderr


def test_ports_are_on_loopback_data_is_in_volumes_and_workers_can_scale(services):
    assert {port.get("host_ip") for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"sample"}
    assert [volume["target"] for volume in services["redis"]["volumes"]] == ["/data"]
    assert services["kafka"]["volumes"][0]["target"] == services["kafka"]["environment"]["KAFKA_LOG_DIRS"]
    assert not services["worker"].keys() & {"ports", "container_name"}


def test_every_service_but_kafka_is_read_only(services):
    assert {name for name, service in services.items() if not service.get("read_only")} == {"kafka"}
    assert [services[name]["tmpfs"] for name in ("worker", "api", "sample")] == [["/tmp"]] * 3


def on_loopback(services):
    """The services with each address on 127.0.0.1, and a free port in place of each of theirs."""
    ports = {port: str(free_port()) for port in ("6379", "8000", "9092", "9100", "19092", "29093")}
    text = re.sub(r"0\.0\.0\.0|\b(kafka|redis)(?=:\d{4})", "127.0.0.1", json.dumps(services))
    text = re.sub(rf'(?<=[:"])({"|".join(ports)})\b', lambda port: ports[port[0]], text)
    return json.loads(text), ports


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_the_stacks_commands_turn_the_sample_into_lists(services, need, tmp_path):
    need(kafka.installed(), "Java and `python scripts/kafka.py install`")
    need(find_server() and shutil.which("redis-cli"), "redis-server")
    services, ports = on_loopback(services)
    services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", ports["6379"]]
    # The image makes its server.properties from its environment in this way.
    broker = {name[6:].lower().replace("_", "."): value for name, value in services["kafka"]["environment"].items()}
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def start(name, command):
        environment = os.environ | path | services[name].get("environment", {})
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
        stack.callback(process.terminate)
        return process

    with ExitStack() as stack:
        stack.enter_context(kafka.Broker(broker | {"log.dirs": tmp_path / "kafka"}))
        for name in ("redis", "worker", "api"):
            process, check = start(name, services[name]["command"]), services[name]["healthcheck"]["test"][1:]
            until(lambda: process.poll() is not None or start(name, check).wait() == 0)  # noqa: B023
            assert process.returncode is None
        assert start("sample", services["sample"]["command"]).wait() == 0

        api = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{ports['8000']}/v1"))
        assert api.get("/admin/overview").status_code == 401
        api.headers["Authorization"] = f"Bearer {KEY}"
        until(lambda: api.get("/admin/overview").json()["stats"]["events"] == 100_000)
        look_up = ["redis-cli", "-p", ports["6379"], "FCALL_RO", "recs_for_user", "1", "recs", "visitor-1", "10"]
        until(lambda: b'"because"' in subprocess.check_output(look_up))
        assert any((tmp_path / "appendonlydir").iterdir())
