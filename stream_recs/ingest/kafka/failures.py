"""Turns aiokafka's errors and Kafka's error codes into messages that tell a user what to do."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Literal

from aiokafka import errors

from stream_recs.errors import BadInput, Unavailable
from stream_recs.settings import Settings

PATIENCE = 15.0  # seconds; aiokafka by itself retries most requests for ever

Operation = Literal["Read", "Write", "Create"]


class _LastLoggedError(logging.Handler):
    """aiokafka logs why it could not connect or join a group, but leaves that out of what it raises."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


last_logged_error = _LastLoggedError(logging.ERROR)
logging.getLogger("aiokafka").addHandler(last_logged_error)
logging.getLogger("aiokafka").propagate = False  # it logs ten lines a second while a broker is down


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
        cause = last_logged_error.text or error
        raise Unavailable(f"cannot reach {kafka} ({cause}): check that it runs, and the kafka settings") from error
    except errors.MessageSizeTooLargeError as error:
        raise BadInput(f"an event is larger than {kafka} accepts") from error
    except errors.TopicAuthorizationFailedError as error:  # only a producer raises it
        raise Unavailable(f"{kafka} refused: {missing_right('Write', 'topic', error.args)}") from error
    except errors.KafkaError as error:
        raise Unavailable(f"{kafka} refused a request: {error}") from error
