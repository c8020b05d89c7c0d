"""Redis servers that a test can break, alone or under Sentinel."""

import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import redis

from stream_recs.store.durable import repair_torn_write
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
        quick = ["--save", "", "--repl-diskless-sync-delay", "0"]
        self.process = subprocess.Popen([find_server(), *where, *durable, *quick, *options])
        wait_until(self._answers, "Redis answers")

    def follow(self, port):
        self.client.replicaof("127.0.0.1", port)
        wait_until(lambda: self.is_following, "the replica has a copy")

    @property
    def is_following(self):
        with suppress(redis.RedisError):
            return self.client.info("replication").get("master_link_status") == "up"

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def repair(self):
        """The runbook's step after a power cut."""
        repair_torn_write(self.folder)

    @property
    def append_only_file(self):
        return max(self.folder.glob("appendonlydir/*.incr.aof"))

    def _answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()


class SentinelServer(RedisServer):
    def __init__(self, folder, primary, password):
        super().__init__(folder)
        self.client = redis.Redis("127.0.0.1", self.port, password=password, retry=None)
        self._rules = [
            f"requirepass {password}",
            f"sentinel monitor shop 127.0.0.1 {primary.port} 2",
            "sentinel down-after-milliseconds shop 2000",
            "sentinel failover-timeout shop 4000",
        ]

    def start(self):
        rules = self.folder / "sentinel.conf"
        rules.write_text("".join(f"{rule}\n" for rule in self._rules))
        where = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder, "--logfile", "sentinel.log"]
        self.process = subprocess.Popen([find_server(), rules, "--sentinel", *where])
        wait_until(self._answers, "Sentinel answers")


class Sentinels(ExitStack):
    """A primary and a replica, which three Sentinels watch under the name `shop`."""

    PASSWORD = "sentinel-s3cret"

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def __enter__(self):
        self.servers = [self.enter_context(RedisServer(self.folder / f"redis-{k}")) for k in range(2)]
        self.servers[1].follow(self.servers[0].port)
        self.sentinels = [
            self.enter_context(SentinelServer(self.folder / f"sentinel-{k}", self.servers[0], self.PASSWORD))
            for k in range(3)
        ]
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/shop/0?sentinel_password={self.PASSWORD}"
        self.settle()
        return self

    @property
    def primary(self):
        port = self.sentinels[-1].client.sentinel_master("shop")["port"]
        return next(server for server in self.servers if server.port == port)

    @property
    def replica(self):
        return self.servers[self.primary is self.servers[0]]

    def settle(self):
        """Wait until another failover is possible."""

        def ready(sentinel):
            primary, replicas = sentinel.client.sentinel_master("shop"), sentinel.client.sentinel_slaves("shop")
            agreed = (primary["port"], primary["flags"], primary["num-other-sentinels"])
            following = [(each["flags"], each["master-link-status"]) for each in replicas]
            return agreed == (self.primary.port, "master", 2) and following == [("slave", "ok")]

        wait_until(lambda: self.replica.is_following and all(map(ready, self.sentinels)), "the Sentinels agree")

    def fail_over(self, how):
        """Have the replica take over. The primary is `killed`, `frozen`, or `retired` while it still takes writes."""
        self.settle()
        old = self.primary
        if how == "retired":
            self.sentinels[0].client.sentinel_failover("shop")
        else:
            old.kill() if how == "killed" else old.freeze()
        wait_until(lambda: self.primary is not old, "the replica is promoted")
        if how != "retired":
            old.start("--replicaof", "127.0.0.1", str(self.primary.port)) if how == "killed" else old.thaw()
