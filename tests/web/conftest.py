"""Real `serve` and `up` processes, on loopback."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import httpx
import pytest

from stream_recs import Recommender
from stream_recs.shop import Shop

# What our own page may not load. That another page may not frame ours is no trouble.
BLOCKED = re.compile(r"^(?!Framing).*Content Security Policy")


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    http: httpx.Client
    log: str  # as far as the line that says it is ready
    recs: Recommender | None = None  # the same namespace, through Python

    def post(self, events):
        return self.http.post("/v1/events", json=events)

    def items(self, path, **params):
        reply = self.http.get(path, params=params).raise_for_status()
        return [entry["item"] for entry in reply.json()["items"]]


@contextmanager
def running(command, *flags, **settings):
    environment = os.environ | {f"STREAM_RECS_{name.upper()}": str(value) for name, value in settings.items()}
    line = [sys.executable, "-m", "stream_recs", command, "--host", "127.0.0.1", "--port", "0", *map(str, flags)]
    with subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while "Ready." not in log:
                log += (said := process.stderr.readline())
                assert said, log
            url = log.split()[-1].removesuffix("/docs")
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as http:
                yield Served(process, url, http, log)
        finally:
            process.terminate()


@contextmanager
def serving(redis_url, **settings):
    namespace = f"web-{uuid.uuid4().hex[:8]}"
    with (
        Recommender(redis_url, namespace=namespace) as recs,
        running("serve", redis_url=redis_url, namespace=namespace, **settings) as served,
    ):
        served.recs = recs
        yield served


@pytest.fixture
def start():
    """`start(command, *flags, **settings)` runs a command until the test ends."""
    with ExitStack() as opened:
        yield lambda *line, **settings: opened.enter_context(running(*line, **settings))


@pytest.fixture
def serve(redis_url):
    """`serve(**settings)` serves an empty namespace until the test ends."""
    with ExitStack() as opened:
        yield lambda url=redis_url, **settings: opened.enter_context(serving(url, **settings))


@pytest.fixture(scope="session")
def scratch(redis_url):
    """A server with no keys, which any test may write to."""
    with serving(redis_url) as served:
        yield served


@pytest.fixture(scope="session")
def shop(redis_url):
    """A server with the keys `api-secret` and `read-secret`, and a shop that no test changes. `http` has the first."""
    with serving(redis_url, api_key="api-secret", read_key="read-secret") as served:
        served.http.headers["Authorization"] = "Bearer api-secret"
        served.post([*Shop().catalogue(), *Shop().events(5000), {"user": "no-item"}]).raise_for_status()
        while served.recs.engine.refresh():  # so that no list changes between two reads
            pass
        yield served


@pytest.fixture(scope="module")
def browser(need):
    """Not for longer than a module, since Playwright keeps an event loop running in this thread."""
    program = need(shutil.which("chromium") or shutil.which("chromium-browser"), "chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page in which no script may fail, and nothing may come from outside."""
    troubles, outside = [], re.compile(r"^(?!http://127\.0\.0\.1:)")
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on("console", lambda line: BLOCKED.search(line.text) and troubles.append(line.text))
        page.route(outside, lambda route: (troubles.append(route.request.url), route.abort()))
        yield page
    assert troubles == []
