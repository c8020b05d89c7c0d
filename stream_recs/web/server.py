"""Runs the application on a socket until it is told to stop."""

import signal
import socket
from collections.abc import Callable

import uvicorn

from stream_recs.errors import Unavailable
from stream_recs.recommender import Recommender
from stream_recs.settings import Settings
from stream_recs.web.app import open_app
from stream_recs.web.connections import Connection, close_stalled
from stream_recs.web.guard import check_exposure

KEEP_ALIVE = 75  # seconds: more than a proxy's usual 60, or it would reuse connections that we have just closed
SHUTDOWN_TIMEOUT = 10  # seconds for the requests under way


def bind(settings: Settings) -> socket.socket:
    """Bind early, so that a port in use is reported before any slow step. Connections are refused until `run`."""
    check_exposure(settings)
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise Unavailable(f"cannot listen on {settings.host}:{settings.port} ({error.strerror}): see --port") from None
    return listener


async def run(
    recs: Recommender, listener: socket.socket, on_ready: Callable[[str], None], watchdog: Callable[[], None]
) -> None:
    """Serve until SIGINT or SIGTERM, or until `watchdog`, which is called every second or two, raises an error."""

    async def check() -> None:
        close_stalled(server.server_state)
        watchdog()

    async with open_app(recs) as app:
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="off",
                http=Connection,
                ws="none",
                log_level="warning",
                access_log=False,  # URLs hold users' ids
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE,
                timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
                callback_notify=check,
                timeout_notify=1,
            )
        )
        # uvicorn raises the signal again once it has stopped. With the default handler, that would skip our cleanup.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        listener.listen()
        host, port = listener.getsockname()[:2]
        on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        await server.serve([listener])
