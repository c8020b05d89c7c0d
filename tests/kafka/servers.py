"""A Redis that a test can break, and a proxy that breaks the way to it."""

import socket
import subprocess
import threading
import time
from contextlib import suppress

import redis

from stream_recs.store.server import find_server, free_port


def wait_until(condition, what, timeout=90):
    """The timeout only ends a test that has failed. It is no claim about speed."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return result


class RedisServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)

    def __enter__(self):
        self.folder.mkdir(exist_ok=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, *options):
        durable = ["--appendonly", "yes", "--aof-load-truncated", "no", "--auto-aof-rewrite-percentage", "0"]
        where = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder, "--logfile", "redis.log"]
        self.process = subprocess.Popen([find_server(), *where, *durable, "--save", "", *options])
        wait_until(self._answers, "Redis answers")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def repair(self):
        """The runbook's step after a power cut."""
        checker = find_server().removesuffix("server") + "check-aof"
        manifest = self.folder / "appendonlydir" / "appendonly.aof.manifest"
        subprocess.run([checker, "--fix", manifest], input=b"y\n", check=True, capture_output=True)

    @property
    def append_only_file(self):
        return max(self.folder.glob("appendonlydir/*.incr.aof"))

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()


class Proxy:
    """Passes everything on, except that it can break the connection of the next commit that moves an offset."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"
        self._faults = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def break_a_commit(self, fault):
        """`drop the reply` after Redis has applied it, or `cut the request` just short of its EXEC."""
        self._faults.append(fault)
        wait_until(lambda: not self._faults, "a commit passes the proxy")

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            deaf = threading.Event()
            replies = threading.Thread(target=self._reply, args=[server, client, deaf], daemon=True)
            replies.start()
            while request := client.recv(1 << 16):
                while b"\r\nMULTI\r\n" in request and not request.endswith(b"\r\nEXEC\r\n"):
                    if not (more := client.recv(1 << 16)):
                        break
                    request += more
                if b"\r\nMULTI\r\n" in request and b":offsets\r\n" in request and (fault := self._next_fault()):
                    deaf.set()
                    server.sendall(request if fault == "drop the reply" else request[: request.rindex(b"*1\r\n")])
                    break
                server.sendall(request)
            server.shutdown(socket.SHUT_WR)
            replies.join()

    def _next_fault(self):
        with suppress(IndexError):
            return self._faults.pop()

    def _reply(self, server, client, deaf):
        with suppress(OSError):
            while reply := server.recv(1 << 16):
                if not deaf.is_set():
                    client.sendall(reply)
