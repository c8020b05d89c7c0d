"""How the schema registry is asked: its login, its faults, and how seldom."""

import json
import random
import shutil
import socket
import ssl
import subprocess
import sys
import traceback
from base64 import b64encode

import pytest
from click.testing import CliRunner

from stream_recs.cli import main
from stream_recs.errors import BadInput, Unavailable
from stream_recs.ingest import messages
from stream_recs.ingest.batch import Batch
from stream_recs.ingest.schemas.unknown_ids import FLOOD, RECURS
from stream_recs.settings import Settings
from stream_recs.store.server import free_port
from tests.input.registries import StandIn, record

CLICK = {"schema": json.dumps(record(user="string", item="string"))}
PASSWORD = "s3/cr+et"


@pytest.fixture(autouse=True)
def _no_cached_schemas():
    messages._decoder.cache_clear()


@pytest.fixture
def registry():
    with StandIn() as registry:
        registry.register("clicks", CLICK)
        yield registry


def click(schema_id=1):
    return b"\0" + schema_id.to_bytes(4) + b"\4u1\4a7"


def batch_of(sent, url, **settings):
    batch = Batch(Settings(schema_registry_url=url, **{f"schema_registry_{k}": v for k, v in settings.items()}))
    for message in sent:
        batch.add_json(message, "test")
    return batch


def with_login(url, login=f"me:{PASSWORD}"):
    return url.replace("//", f"//{login}@")


def test_without_the_setting_the_reason_names_it():
    assert "set schema_registry_url" in batch_of([click()], None).rejects[0].reason


@pytest.mark.parametrize(
    ("login", "settings"),
    [
        (f"me:{PASSWORD}", {}),
        ("me:s3%2Fcr%2Bet", {}),
        ("me", {"password": PASSWORD}),
        ("old:old", {"username": "me", "password": PASSWORD}),
    ],
)
def test_a_schema_is_asked_for_once_with_the_login(registry, login, settings):
    batches = [batch_of([click()] * 2, with_login(registry.url, login), **settings) for _ in range(2)]
    assert [batch.interactions.users for batch in batches] == [["u1", "u1"]] * 2
    assert registry.requests == [("/schemas/ids/1", f"Basic {b64encode(f'me:{PASSWORD}'.encode()).decode()}")]
    assert PASSWORD not in repr(batches[0].settings)


def test_a_redirect_to_another_server_gets_no_login(registry):
    with StandIn() as front:
        front.fault = 307, b"", {"Location": f"{registry.url}/schemas/ids/1"}
        assert len(batch_of([click()], with_login(front.url)).interactions) == 1
    assert registry.requests == [("/schemas/ids/1", None)]


@pytest.mark.parametrize(
    "fault",
    [
        *((status, {"error_code": status, "message": PASSWORD}) for status in (401, 403, 404, 408, 429, 500, 503)),
        (500, {"error_code": 40403}),
        (404, b"<html>Not Found</html>"),
        (404, {"message": "no route"}),
        (200, b"<html>Sign in \xff</html>"),
        (200, {}),
        (302, b"", {"Location": "/again"}),
    ],
    ids=str,
)
def test_a_registry_that_is_away_rejects_nothing(registry, fault):
    registry.fault, batch = fault, batch_of([], with_login(registry.url))
    with pytest.raises(Unavailable, match=f"^the schema registry at {registry.url} ") as raised:
        batch.add_json(click(), "test")
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    registry.fault = None
    batch.add_json(click(), "test")
    assert len(batch) == len(batch.interactions) == 1


def test_a_registry_that_refuses_or_is_silent(monkeypatch):
    monkeypatch.setattr("stream_recs.ingest.schemas.registry.TIMEOUT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for port, cause in ((free_port(), "refused"), (silent.getsockname()[1], "timed out")):
            with pytest.raises(Unavailable, match=f"does not answer: .*{cause}"):
                batch_of([click()], f"http://127.0.0.1:{port}")


def test_tls_with_a_client_certificate(need, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = [need(shutil.which("openssl"), "openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with StandIn(tls) as registry:
        registry.register("clicks", CLICK)
        for too_little in ({"cert_file": cert, "key_file": key}, {"ca_file": cert}):
            with pytest.raises(Unavailable, match="does not answer"):
                batch_of([click()], registry.url, **too_little)
        assert len(batch_of([click()], registry.url, ca_file=cert, cert_file=cert, key_file=key).interactions) == 1


@pytest.mark.parametrize(
    ("url", "settings", "named"),
    [
        (f"me:{PASSWORD}@127.0.0.1:8081", {}, "schema_registry_url"),
        (f"http://me:{PASSWORD}@127.0.0.1:port", {}, "schema_registry_url"),
        ("http://127.0.0.1:1,http://127.0.0.1:2", {}, "one URL"),
        ("http://127.0.0.1:1", {"password": PASSWORD}, "schema_registry_username"),
        ("https://127.0.0.1:1", {"ca_file": "missing.pem"}, "schema_registry_ca_file"),
        ("https://127.0.0.1:1", {"key_file": "key.pem"}, "schema_registry_cert_file"),
    ],
)
def test_a_bad_setting_is_named_and_rejects_nothing(url, settings, named):
    batch = batch_of([], url, **settings)
    with pytest.raises(BadInput, match=named) as raised:
        messages.check_registry_settings(batch.settings)
    assert PASSWORD not in str(raised.value)
    with pytest.raises(Unavailable, match=named):
        batch.add_json(click(), "test")


@pytest.mark.parametrize("module", ["fastavro", "grpc_tools"])
def test_a_missing_extra_is_named_at_the_start(module, redis_url, namespace):
    code = f"import sys; sys.modules[{module!r}] = None; from stream_recs.cli import main; main()"
    flags = ["--redis-url", redis_url, "--namespace", namespace, "--schema-registry-url", "http://127.0.0.1:1"]
    done = subprocess.run([sys.executable, "-c", code, "worker", *flags], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "pip install 'stream-recs[registry]'" in done.stderr


def test_references_that_each_define_the_same_type(registry):
    for name in "AB":
        registry.register(name, {"schema": json.dumps(record(name, sku=record("Sku", code="string")))})
    references = [{"name": name, "subject": name, "version": 1} for name in "AB"]
    registry.register("both", {"schema": json.dumps(record(a="A", b="B")), "references": references})
    read = messages.read_message(click(4), Settings(schema_registry_url=registry.url))
    assert read == {"a": {"sku": {"code": "u1"}}, "b": {"sku": {"code": "a7"}}}


def test_a_missing_schema_is_asked_for_again_by_a_later_batch(registry):
    assert len(batch_of([click(2)] * 100, registry.url).rejects) == 100
    registry.register("more", CLICK)
    assert len(batch_of([click(2)] * 100, registry.url).interactions) == 100
    assert len(registry.requests) == 2


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"schema": '"Unheard"'}, "unusable: UnknownType"),
        ({"schema": "message {", "schemaType": "PROTOBUF"}, "unusable: .*Expected message name"),
        ({"schema": "<a/>", "schemaType": "XSD"}, "its type is XSD"),
        (CLICK | {"references": [{"name": "A", "subject": "gone", "version": 1}]}, "no version 1 of subject 'gone'"),
    ],
)
def test_a_schema_that_cannot_be_used_says_why(registry, schema, reason):
    registry.register("bad", schema)
    for _ in range(3):
        with pytest.raises(ValueError, match=reason):
            messages.read_message(click(2), Settings(schema_registry_url=registry.url))
    assert len(registry.requests) == 1 + len(schema.get("references", ()))


@pytest.mark.parametrize("made_up", [random.Random(0).sample(range(10_000, 2**32), 5000), range(6000, 11_000)])
@pytest.mark.parametrize("lists_ids", [True, False])
def test_a_flood_of_made_up_ids(registry, made_up, lists_ids):
    registry.lists_ids, registry.next_id = lists_ids, 5000
    registry.register("far from the first", CLICK)
    assert len(batch_of(map(click, made_up), registry.url).rejects) == 5000
    assert len(registry.requests) < 30
    registry.register("new since the flood began", CLICK)
    batch = batch_of([click(1), *[click(5000)] * RECURS, click(5001)], registry.url)
    assert len(batch.rejects) == (0 if lists_ids else RECURS - 1)


def test_a_registry_that_goes_away_as_a_flood_begins_is_waited_for(registry):
    batch_of(map(click, range(1000, 1000 + FLOOD)), registry.url)
    registry.fault = 503, b""
    with pytest.raises(Unavailable):
        batch_of([click(5000)], registry.url)


def test_the_cache_is_bounded(registry, monkeypatch):
    monkeypatch.setattr("stream_recs.ingest.schemas.decoder.CACHED_TEXT", 32_000)
    for subject in "ab":
        registry.register(subject, CLICK)
    assert len(batch_of(map(click, (1, 2, 1, 3, 1, 2)), registry.url).interactions) == 6
    assert [path[-1] for path, _ in registry.requests] == ["1", "2", "3", "2"]


def test_a_retry_learns_a_letter_once_the_registry_is_set(registry, redis_url, namespace, open_recs, tmp_path):
    def run(*words):
        return CliRunner().invoke(main, ["dead-letters", *words, "--redis-url", redis_url, "--namespace", namespace])

    recs, listed = open_recs(redis_url=redis_url, namespace=namespace), tmp_path / "letters.jsonl"
    (batch := recs.engine.batch()).add_json(b"\0\0\0\0\1\4u1\xc8\x01" + b"a" * 100, "test")  # not UTF-8
    recs.engine.commit(batch)
    listed.write_text(run("list", "--json").stdout)
    retry = ["retry", "--corrected", str(listed), "--schema-registry-url", registry.url]
    registry.fault = 503, b""
    assert "gave HTTP 503" in run(*retry).output
    registry.fault = None
    assert "Learned 1; 0 are still rejected" in run(*retry).output
    assert [each.item for each in recs.history("u1")] == ["a" * 100]
