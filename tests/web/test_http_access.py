"""Keys, addresses, and other sites' pages."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from unittest.mock import Mock

import httpx
import pytest
from click.testing import CliRunner

from stream_recs.cli import main
from stream_recs.settings import Settings
from stream_recs.web.guard import check_exposure

CLICK = {"user": "from-elsewhere", "item": "a"}
READS = ["/v1/trending", "/v1/users/a/recommendations", "/v1/popular", "/v1/stats", "/metrics"]


@pytest.fixture
def keyless(shop):
    with httpx.Client(base_url=shop.url, trust_env=False) as http:
        yield http


@pytest.mark.parametrize("command", ["serve", "up"])
@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"HOST": "0.0.0.0"}, "without an api_key"),
        ({"HOST": "::"}, "without an api_key"),
        ({"HOST": "shop.example"}, "without an api_key"),
        ({"HOST": "0.0.0.0", "API_KEY": " "}, "without an api_key"),
        ({"READ_KEY": "secret"}, "needs an api_key"),
        ({"READ_KEY": "secret", "API_KEY": "secret"}, "must differ"),
    ],
)
def test_an_unsafe_server_is_refused_before_any_socket_is_made(monkeypatch, command, settings, complaint):
    monkeypatch.setattr("stream_recs.web.server.socket", Mock(socket=Mock(side_effect=AssertionError)))
    result = CliRunner().invoke(main, [command], env={f"STREAM_RECS_{name}": v for name, v in settings.items()})
    assert result.exit_code == 1
    assert complaint in result.output
    assert "secret" not in result.output


def test_loopback_needs_no_key_and_is_the_default():
    for settings in (Settings(), Settings(host="::1"), Settings(host="localhost"), Settings(host="::", api_key="k")):
        check_exposure(settings)


@pytest.mark.parametrize("key", [None, "", "wrong", "api-secre", "api-secret2", "é"])
def test_no_data_without_a_key(keyless, key):
    headers = {} if key is None else {"Authorization": f"Bearer {key}".strip().encode()}
    for path in (*READS, "/v1/admin/overview", "/v1/unknown"):
        assert keyless.get(path, headers=headers).status_code == 401
    assert keyless.post("/v1/events", json=CLICK, headers=headers).status_code == 401


def test_pages_and_probes_need_no_key(keyless):
    for path in ("/", "/static/dashboard.js", "/docs", "/openapi.json", "/healthz", "/readyz"):
        reply = keyless.get(path).raise_for_status()
        assert "frame-ancestors 'none'" in reply.headers["content-security-policy"]
    assert keyless.get("/static/%2E%2E/guard.py").status_code == 404


@pytest.mark.parametrize("headers", [{"Authorization": "bearer read-secret"}, {"X-API-Key": "read-secret"}])
def test_the_read_key_reads_lists_and_nothing_else(shop, keyless, headers):
    keyless.headers.update(headers)
    for path in READS:
        assert keyless.get(path).status_code == 200
    assert keyless.post("/v1/trending", json={}).status_code == 200

    paths = keyless.get("/openapi.json").json()["paths"]
    guarded = [(verb, path) for path in paths for verb in paths[path] if path.startswith(("/v1/admin", "/v1/events"))]
    assert len(guarded) >= 6
    for verb, path in guarded:
        assert keyless.request(verb, path, json=CLICK).status_code == 403
    assert shop.recs.history(CLICK["user"]) == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.rebound.example"},
        {"Host": "127.0.0.1.rebound.example:8000"},
    ],
    ids=str,
)
def test_another_site_is_refused(scratch, headers):
    assert scratch.http.get("/v1/trending", headers=headers).status_code == 403
    assert scratch.http.post("/v1/events", json=CLICK, headers=headers).status_code == 403
    assert scratch.recs.history(CLICK["user"]) == []


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:8000", "[::1]:8000"])
def test_our_own_page_is_served_by_any_name_for_loopback(scratch, host):
    assert scratch.http.get("/v1/trending", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_with_a_key_any_host_name_is_served(shop):
    assert shop.http.get("/v1/trending", headers={"Host": "recs.example"}).status_code == 200


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"])
def test_what_a_form_can_send_is_refused(scratch, kind):
    assert scratch.http.post("/v1/events", json=CLICK, headers={"Content-Type": kind}).status_code == 415


def test_a_real_page_on_another_port_can_link_to_the_dashboard_and_no_more(scratch, page, tmp_path):
    (tmp_path / "index.html").write_text(
        f'<a href="{scratch.url}/">dashboard</a><iframe src="{scratch.url}/"></iframe>'
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    outcomes = page.evaluate(
        """([url, click]) => Promise.allSettled([
            fetch(`${url}/v1/trending`),
            fetch(`${url}/v1/events`, {method: "POST", mode: "no-cors", body: JSON.stringify(click)}),
            fetch(`${url}/v1/events`, {method: "POST", body: JSON.stringify(click),
                                       headers: {"Content-Type": "application/json"}}),
        ]).then((all) => all.map((each) => each.status))""",
        [scratch.url, CLICK],
    )
    assert outcomes == ["rejected"] * 3
    assert scratch.recs.history(CLICK["user"]) == []
    assert page.frames[1].locator("#explorer").count() == 0
    page.get_by_text("dashboard").click()
    page.locator("#connection.live").wait_for()
