"""Kafka behind SASL, TLS and ACLs, and Redis behind a password and TLS."""

import json
import shutil
import subprocess
import urllib.request
from importlib.resources import files

import pytest
from confluent_kafka import admin
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from stream_recs.store.server import find_server, free_port, run_server
from tests.kafka.servers import wait_until
from tests.kafka.stack import Stack, clicks

KAFKA_PASSWORD, REDIS_PASSWORD = "kafka-s3cret", "redis-s3cret"
CRITICS = files("stream_recs") / "critics.csv"
INPUTS = ("clicks", "items", "ratings")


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
    users = " ".join(f'user_{name}="{KAFKA_PASSWORD}"' for name in ("me", "limited"))
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tls / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": tls / "cert.pem",
        "ssl.client.auth": "required",  # on the SSL listener only
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {users};",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:me;User:CN=test",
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


class Operator(Stack):
    """The same namespace as a superuser sees it, who sets the rights of the user `limited`."""

    def allow(self, *rights):
        """Exactly these, each an operation, a kind of resource and its name."""
        user = ("User:limited", "*")
        allow, any_right = admin.AclPermissionType.ALLOW, admin.AclOperation.ANY
        everything = admin.AclBindingFilter("ANY", None, "ANY", *user, any_right, allow)
        wanted = {admin.AclBinding(kind, name, "LITERAL", *user, operation, allow) for operation, kind, name in rights}

        def granted():
            return set(self.admin.describe_acls(everything).result())

        for old in granted() - wanted:
            parts = (old.restype, old.name, "LITERAL", *user, old.operation, allow)
            self.admin.delete_acls([admin.AclBindingFilter(*parts)])
        if wanted:
            self.admin.create_acls(list(wanted))
        wait_until(lambda: granted() == wanted, "the rights are set")

    def on_topics(self, operation, *roles):
        return [(operation, "topic", self.topic(role)) for role in roles]

    def create_topics(self):
        for role in (*INPUTS, "dead-letters"):
            self.create_topic(role, 1)


@pytest.fixture
def operator(stack, secured_broker, tmp_path):
    stack.settings["kafka_username"] = "limited"
    with Operator(tmp_path, kafka=secured_broker.address, namespace=stack.namespace) as operator:
        yield operator


def lacks(right):
    return "lacks the right to {} {} {}".format(*right)


def test_a_worker_needs_only_the_documented_rights_and_names_each_that_it_lacks(stack, operator):
    operator.create_topics()
    reads, (write,) = operator.on_topics("Read", *INPUTS), operator.on_topics("Write", "dead-letters")
    group = ("Read", "group", f"stream-recs.{stack.namespace}")
    operator.allow(*reads, write)
    assert lacks(group) in stack.run("worker", exit_code=1).splitlines()[-1]

    operator.allow(reads[0], *operator.on_topics("Describe", "items"), group)
    worker = stack.worker()
    operator.send("clicks", [b"bad", *clicks(3)])
    operator.send("items", clicks(3, "v"))
    operator.send("ratings", clicks(3, "w"))
    stack.learned(3, rejected=1)
    for right in (*reads[1:], write):
        worker.says(lacks(right))
    assert stack.lag(worker) > 0
    assert "create" not in worker.log

    operator.allow(*reads, write, group)
    stack.learned(9, rejected=1)
    stack.caught_up(worker)
    assert operator.read("dead-letters", 1)[0].value() == b"bad"

    for right in (reads[0], group):  # and now from under a worker that is running
        operator.allow(*{*reads, write, group} - {right})
        worker.says(lacks(right))
    operator.allow(*reads, write, group)
    operator.send("clicks", clicks(3, "x"))
    stack.learned(12, rejected=1)


def test_publish_and_replay_need_only_the_documented_rights_and_name_each_that_they_lack(stack, operator):
    events = [{"kind": "item", "item": "x"}, {"user": "a", "item": "x"}, {"user": "a", "item": "x", "rating": 3}]
    (stack.folder / "log.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events) + '{"user": \n')
    writes, reads = operator.on_topics("Write", *INPUTS, "dead-letters"), operator.on_topics("Read", *INPUTS)
    operator.allow(*writes)
    (line,) = stack.run("publish", "log.jsonl", exit_code=1).splitlines()
    assert lacks(("Create", "topic", stack.topic("clicks"))) in line

    operator.create_topics()
    assert "lacks" not in stack.run("publish", "log.jsonl")
    assert len(operator.read("dead-letters", 1)) == 1
    operator.allow(*reads[1:])
    assert lacks(reads[0]) in stack.run("replay", "new", exit_code=1).splitlines()[-1]
    operator.allow(*reads)
    assert "holds 2 events" in stack.run("replay", "new")

    for write in writes:
        operator.allow(*{*writes} - {write})
        assert lacks(write) in stack.run("publish", "log.jsonl", exit_code=int(write != writes[-1]))
    operator.allow()
    (line,) = stack.run("publish", "log.jsonl", exit_code=1).splitlines()
    assert lacks(writes[0]) in line
