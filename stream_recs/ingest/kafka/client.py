"""How every Kafka client connects, and what its failures mean to a user."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Literal

from aiokafka import errors
from aiokafka.helpers import create_ssl_context

from stream_recs.errors import BadInput, Unavailable
from stream_recs.settings import Settings

PATIENCE = 15.0  # seconds; aiokafka by itself retries most requests for ever

Operation = Literal["Read", "Write", "Create"]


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


class _LastComplaint(logging.Handler):
    """aiokafka only logs what kept it from connecting or from joining a group."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


last_complaint = _LastComplaint(logging.ERROR)
logging.getLogger("aiokafka").addHandler(last_complaint)
logging.getLogger("aiokafka").propagate = False  # it logs ten lines a second while a broker is away


def missing_right(operation: Operation, resource: Literal["topic", "group"], names: Iterable[str]) -> str:
    return f"the Kafka user lacks the right to {operation} {resource} {', '.join(sorted(names))}"


def describe_error(error: Exception) -> str:
    """Why a request to one broker failed."""
    if isinstance(error, errors.KafkaConnectionError | errors.NodeNotReadyError | errors.RequestTimedOutError):
        return "the broker does not answer"
    return f"the broker says {error}"


def describe_code(code: int, operation: Operation, topic: str) -> str:
    """What the error code in a broker's reply says of a topic or a partition."""
    error = errors.for_code(code)
    if error is errors.TopicAuthorizationFailedError:
        return missing_right(operation, "topic", [topic])
    if error is errors.UnknownTopicOrPartitionError:
        return "it does not exist"
    return f"the broker says {error.message if error.errno == code else 'error'} ({code})"


@asynccontextmanager
async def explained(settings: Settings) -> AsyncIterator[None]:
    """Limit the wait for Kafka, and turn what aiokafka raises into an error that says what to do."""
    kafka = f"Kafka at {settings.kafka}"
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except TimeoutError as error:
        raise Unavailable(f"{kafka} did not answer within {PATIENCE:g} seconds") from error
    except (errors.KafkaConnectionError, errors.NodeNotReadyError) as error:
        cause = last_complaint.text or error
        raise Unavailable(f"cannot reach {kafka} ({cause}): check that it runs, and the kafka settings") from error
    except errors.MessageSizeTooLargeError as error:
        raise BadInput(f"an event is larger than {kafka} accepts") from error
    except errors.TopicAuthorizationFailedError as error:  # only a producer raises it
        raise Unavailable(f"{kafka} refused: {missing_right('Write', 'topic', error.args)}") from error
    except errors.KafkaError as error:
        raise Unavailable(f"{kafka} refused a request: {error}") from error
