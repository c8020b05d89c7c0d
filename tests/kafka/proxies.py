"""Proxies that make the way to a Redis slow, lead it elsewhere, or act in the middle of a transaction."""

import socket
import threading
import time
from contextlib import suppress

import hiredis

from tests.kafka.servers import wait_until


class Link:
    """Passes bytes on, and holds each reply back for `delay` seconds. A change of `target` moves new connections."""

    def __init__(self, target, delay=0):
        self.target, self.delay, self.round_trips = target, delay, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.target)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            deaf = threading.Event()
            replies = threading.Thread(target=self._pass_replies, args=[server, client, deaf], daemon=True)
            replies.start()
            self._pass_requests(client, server, deaf)
            server.shutdown(socket.SHUT_WR)
            replies.join()

    def _pass_requests(self, client, server, deaf):
        while request := client.recv(1 << 20):
            server.sendall(request)

    def _pass_replies(self, server, client, deaf):
        with suppress(OSError):
            while reply := server.recv(1 << 20):
                time.sleep(self.delay)
                self.round_trips += 1
                if not deaf.is_set():
                    client.sendall(reply)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)


class Proxy(Link):
    """A link that reads the commands."""

    def __init__(self, target, delay=0):
        super().__init__(target, delay)
        self._traps, self._springing = [], threading.Lock()

    def before_exec(self, key, fault):
        """Set a trap for the next transaction that names a key with this ending.

        The `fault` is to `drop the reply` once Redis has applied it, to `cut the request` just short of its EXEC,
        or a function to call at that point.
        """
        self._traps.append((key.encode(), fault))

    @property
    def sprung(self):
        return not self._traps

    def break_a_commit(self, fault):
        self.before_exec(":offsets", fault)
        wait_until(lambda: self.sprung, "a commit passes the proxy")

    def _pass_requests(self, client, server, deaf):
        reader, keys = hiredis.Reader(), []
        while request := client.recv(1 << 20):
            reader.feed(request)
            commands = []
            while (command := reader.gets()) is not False:
                keys = [] if command[0] == b"MULTI" else keys + command[1:2]
                if command[0] == b"EXEC" and (fault := self._fault_for(keys)):
                    server.sendall(b"".join(commands))
                    commands = []
                    if isinstance(fault, str):
                        deaf.set()
                        server.sendall(hiredis.pack_command(("EXEC",)) if fault == "drop the reply" else b"")
                        return
                    fault()
                commands.append(hiredis.pack_command(tuple(command)))
            server.sendall(b"".join(commands))

    def _fault_for(self, keys):
        with self._springing:
            if self._traps and any(key.endswith(self._traps[0][0]) for key in keys):
                return self._traps.pop(0)[1]
        return None


class Gate(Link):
    """A request with the bytes `holds` in it sets `reached`, and waits until `opened` is set."""

    def __init__(self, target, holds):
        super().__init__(target)
        self.address, self._holds = f"127.0.0.1:{self.port}", holds
        self.reached, self.opened = threading.Event(), threading.Event()

    def __exit__(self, *_):
        self.opened.set()
        super().__exit__()

    def _pass_requests(self, client, server, deaf):
        while request := client.recv(1 << 20):
            if self._holds in request:
                self.reached.set()
                self.opened.wait()
            server.sendall(request)
