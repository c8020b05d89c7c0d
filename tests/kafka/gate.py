"""A way to Redis that holds up one kind of request."""

import socket
import threading
from contextlib import suppress


class Gate:
    """A request with the bytes `holds` in it sets `reached`, and waits until `opened` is set."""

    def __init__(self, port, holds):
        self._port, self._holds, self._listener = port, holds, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"redis://{self.address}/0"
        self.reached, self.opened = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.opened.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                threading.Thread(target=self._relay, args=[client, server, self._holds], daemon=True).start()
                threading.Thread(target=self._relay, args=[server, client, None], daemon=True).start()

    def _relay(self, source, target, holds):
        with suppress(OSError), source:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                if holds and holds in data:
                    self.reached.set()
                    self.opened.wait()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
