"""docker-compose.yml, without a Docker engine: as Compose reads it, and with its commands run on loopback."""

import json
import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx
import pytest

from scripts import kafka
from stream_recs.store.server import find_server, free_port

ROOT = Path(__file__).parents[2]
KEY = "a-secret"
MANUAL = (ROOT / "docs" / "docker.md").read_text()


@pytest.fixture
def read_compose(need):
    program = need(shutil.which("docker-compose"), "docker-compose")

    def read(**variables):
        command = [program, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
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
    for name in ("redis", "redis-cluster"):
        assert [volume["target"] for volume in services[name]["volumes"]] == ["/data"]
    assert services["kafka"]["volumes"][0]["target"] == services["kafka"]["environment"]["KAFKA_LOG_DIRS"]
    assert not services["worker"].keys() & {"ports", "container_name"}


def test_every_service_but_kafka_is_read_only(services):
    assert {name for name, service in services.items() if not service.get("read_only")} == {"kafka"}
    assert [services[name]["tmpfs"] for name in ("worker", "api", "sample")] == [["/tmp"]] * 3


def free_port_for_a_node():
    """A node's bus is on its port plus 10,000. These are below the ports that the system hands out."""
    while True:
        port = random.randrange(10_000, 20_000)
        with suppress(OSError), socket.socket() as own, socket.socket() as bus:
            own.bind(("127.0.0.1", port))
            bus.bind(("127.0.0.1", port + 10_000))
            return port


def on_loopback(services):
    """The services with each address on 127.0.0.1, and a free port in place of each of theirs."""
    ports = {port: str(free_port()) for port in ("6379", "8000", "9092", "9100", "19092", "29093")}
    ports |= {port: str(free_port_for_a_node()) for port in ("7001", "7002", "7003")}
    text = json.dumps(services).replace("$$", "$")  # as Compose does when it starts a container
    text = re.sub(r"0\.0\.0\.0|\b(kafka|redis|redis-cluster)(?=:\d{4})|(?<=hostname )redis-cluster", "127.0.0.1", text)
    text = re.sub(rf'(?<=[:" ])({"|".join(ports)})\b', lambda port: ports[port[0]], text)
    return json.loads(text), ports


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_the_stacks_commands_turn_the_sample_into_lists(read_compose, need, tmp_path):
    need(kafka.installed(), "Java and `python scripts/kafka.py install`")
    need(find_server() and shutil.which("redis-cli"), "redis-server")
    variables = {"redis": {}, "redis-cluster": dict(re.findall(r"^(\w+)=(.*)", MANUAL, re.MULTILINE))}
    configs = {store: read_compose(STREAM_RECS_API_KEY=KEY, **own).stdout for store, own in variables.items()}
    by_store, ports = on_loopback({store: json.loads(config)["services"] for store, config in configs.items()})
    services = by_store["redis"]
    services["redis"]["command"] += ["--bind", "127.0.0.1", "--port", ports["6379"]]
    # The image makes its server.properties from its environment in this way.
    broker = {name[6:].lower().replace("_", "."): value for name, value in services["kafka"]["environment"].items()}
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def start(service, command):
        environment = os.environ | path | service.get("environment", {})
        process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
        stack.callback(process.terminate)
        return process

    def bring_up(service):
        process, check = start(service, service["command"]), service["healthcheck"]["test"][1:]
        until(lambda: process.poll() is not None or start(service, check).wait() == 0)
        assert process.returncode is None
        return process

    def stop(*processes):
        for process in processes:
            process.terminate()
            process.wait()

    def has_a_personal_list(store):
        _, *words = shlex.split(re.search(rf"^docker compose exec {store} (.*)", MANUAL, re.MULTILINE)[1])
        look_up = ["redis-cli", "-p", ports["6379"], *(ports.get(word, word) for word in words)]
        return b'"because"' in subprocess.check_output(look_up)

    def events_learned():
        url, key = f"http://127.0.0.1:{ports['8000']}/v1/admin/overview", {"Authorization": f"Bearer {KEY}"}
        assert httpx.get(url).status_code == 401
        return httpx.get(url, headers=key, timeout=60).json()["stats"]["events"]

    with ExitStack() as stack:
        stack.enter_context(kafka.Broker(broker | {"log.dirs": tmp_path / "kafka"}))
        for store, services in by_store.items():
            server, worker, api = (bring_up(services[name]) for name in (store, "worker", "api"))
            if store == "redis":  # the cluster's worker reads the same topics
                assert start(services["sample"], services["sample"]["command"]).wait() == 0
            until(lambda: events_learned() == 100_000)
            until(partial(has_a_personal_list, store))
            stop(api, worker, server)
            bring_up(services[store])
            assert has_a_personal_list(store)
    assert len(list(tmp_path.glob("**/appendonlydir"))) == 4
