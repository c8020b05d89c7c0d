"""The addresses, TLS and passwords that every Kafka client connects with."""

import ssl
from typing import Any

from aiokafka.helpers import create_ssl_context

from stream_recs.errors import BadInput
from stream_recs.settings import Settings


def client_options(settings: Settings) -> dict[str, Any]:
    """The keywords that all of aiokafka's clients share."""
    if not settings.kafka:
        raise BadInput("no Kafka is set: give --kafka host:port, or set STREAM_RECS_KAFKA")
    servers = [server.strip() for server in settings.kafka.split(",")]
    if not all(map(_is_host_and_port, servers)):
        raise BadInput("bad setting: kafka must look like host:9092,host:9092")
    protocol, password = settings.kafka_security_protocol, settings.kafka_password
    if protocol.startswith("SASL") and not (settings.kafka_username and password):
        raise BadInput(f"bad setting: {protocol} needs kafka_username and kafka_password")
    return {
        "bootstrap_servers": servers,
        "client_id": "stream-recs",
        "metadata_max_age_ms": 1000,  # how soon new partitions and new leaders are noticed
        "security_protocol": protocol,
        "ssl_context": _tls(settings) if protocol.endswith("SSL") else None,
        "sasl_mechanism": settings.kafka_sasl_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": password and password.get_secret_value(),
    }


def _is_host_and_port(server: str) -> bool:
    host, _, port = server.rpartition(":")
    return bool(host) and not set(host) & set("/@") and port.isdecimal() and int(port) < 65536


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context: ssl.SSLContext = create_ssl_context(
            cafile=settings.kafka_ca_file, certfile=settings.kafka_cert_file, keyfile=settings.kafka_key_file
        )
    except OSError as error:
        raise BadInput(f"cannot read kafka_ca_file, kafka_cert_file or kafka_key_file: {error}") from None
    return context
