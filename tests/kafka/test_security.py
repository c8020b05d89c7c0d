"""Kafka behind SASL and TLS, and Redis behind a password and TLS."""

import shutil
import subprocess
import urllib.request
from importlib.resources import files

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from stream_recs.store.server import find_server, free_port, run_server

from .stack import Stack

KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-s3cret", "redis-s3cret"
CRITICS = files("stream_recs") / "critics.csv"


@pytest.fixture(scope="module")
def tls(need, tmp_path_factory):
    """A folder with a self-signed certificate for 127.0.0.1, which servers and clients all use."""
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [need(shutil.which("openssl"), "openssl"), *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "cert.pem").read_text())
    return folder


@pytest.fixture(scope="module")
def secured_broker(new_broker, tls):
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tls / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": tls / "cert.pem",
        "ssl.client.auth": "required",  # on the SSL listener only
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{listener}.plain.sasl.jaas.config": f'{modules}.plain.PlainLoginModule required user_me="{KAFKA_PASSWORD}";',
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
    }
    with new_broker(properties, listeners=("SASL_SSL", "SSL")) as broker:
        with Stack(tls, kafka=broker.address, namespace="admin") as plain:
            scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
            user = UserScramCredentialUpsertion("me", scram, KAFKA_PASSWORD.encode())
            plain.admin.alter_user_scram_credentials([user])["me"].result()
        yield broker


@pytest.fixture
def stack(need, secured_broker, tls, namespace, tmp_path):
    need(find_server(), "redis-server or valkey-server")
    port, certificate = free_port(), tls / "cert.pem"
    url = f"rediss://:{REDIS_PASSWORD}@127.0.0.1:{port}/0?ssl_ca_certs={certificate}"
    options = f"--port 0 --tls-port {port} --tls-auth-clients no --requirepass {REDIS_PASSWORD}".split()
    kafka = {
        "kafka": secured_broker.addresses["SASL_SSL"],
        "kafka_security_protocol": "SASL_SSL",
        "kafka_ca_file": certificate,
        "kafka_username": "me",
        "kafka_password": KAFKA_PASSWORD,
    }
    with (
        run_server(tmp_path, url, *options, "--tls-cert-file", certificate, "--tls-key-file", tls / "key.pem"),
        Stack(tmp_path, redis_url=url, namespace=namespace, **kafka) as stack,
    ):
        yield stack


def test_sasl_and_tls_work_and_no_secret_is_shown(stack, secured_broker, tls):
    stack.run("publish", CRITICS, kafka_sasl_mechanism="SCRAM-SHA-512")
    by_certificate = {"kafka_cert_file": tls / "cert.pem", "kafka_key_file": tls / "key.pem"}
    stack.run(
        "publish", CRITICS, kafka=secured_broker.addresses["SSL"], kafka_security_protocol="SSL", **by_certificate
    )
    worker = stack.worker(metrics_port=(port := free_port())).joined()
    stack.learned(70)
    assert "writer" in stack.run("status")
    metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    assert worker.stop() == 0
    assert "s3cret" not in metrics + "".join(process.log for process in stack.processes)


def test_wrong_credentials_get_one_line_that_names_the_cause_and_no_secret(stack):
    wrong_url = stack.settings["redis_url"].replace(REDIS_PASSWORD, "wrong-s3cret")
    for wrong, cause in [
        ({"kafka_password": "wrong-s3cret"}, "Invalid username or password"),
        ({"kafka_ca_file": ""}, "certificate verify failed"),
        ({"redis_url": wrong_url}, "refused the user or password"),
    ]:
        (line,) = stack.run("worker", exit_code=1, **wrong).splitlines()
        assert cause in line
        assert "s3cret" not in line
