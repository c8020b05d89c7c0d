from tests.kafka.conftest import broker, new_broker, stack  # noqa: F401
from tests.web.conftest import serve  # noqa: F401
