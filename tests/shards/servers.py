"""A Redis Cluster that a test can break. Every node, and its bus, listens only on 127.0.0.1."""

import subprocess
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise

import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from stream_recs.store.server import find_server, free_port
from tests.kafka.servers import RedisServer, wait_until

NODE_TIMEOUT = 2000  # milliseconds of silence after which a replica takes over


class Node(RedisServer):
    def __init__(self, folder, program, password, tls):
        super().__init__(folder)
        self.program, self.password, self.tls, self.bus_port = program or find_server(), password, tls, free_port()
        query = f"?ssl_ca_certs={tls[0]}" if tls else ""
        self.url = f"redis{'s' * bool(tls)}://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0{query}"
        self.client = redis.Redis.from_url(self.url, retry=None, protocol=2, socket_timeout=30)

    def start(self):
        rules = {"bind": "127.0.0.1", "port": self.port, "dir": self.folder, "logfile": "redis.log", "save": ""}
        rules |= {"appendonly": "yes", "auto-aof-rewrite-percentage": 0, "repl-diskless-sync-delay": 0}
        rules |= {"cluster-enabled": "yes", "cluster-port": self.bus_port, "cluster-node-timeout": NODE_TIMEOUT}
        rules |= {"cluster-allow-replica-migration": "no", "cluster-replica-validity-factor": 0}
        rules |= {"repl-ping-replica-period": 1}  # the map has a replica only once it has been sent something
        if self.password:
            rules |= {"requirepass": self.password, "masterauth": self.password}
        if self.tls:
            certificate, key = self.tls
            rules |= {"port": 0, "tls-port": self.port, "tls-cluster": "yes", "tls-replication": "yes"}
            rules |= {"tls-cert-file": certificate, "tls-key-file": key, "tls-ca-cert-file": certificate}
            rules |= {"tls-auth-clients": "no"}
        options = [str(word) for name, value in rules.items() for word in (f"--{name}", value)]
        self.process = subprocess.Popen([self.program, *options])
        wait_until(self._answers, "the node answers")
        self.id = self.cluster("MYID").decode()

    def cluster(self, *command):
        return self.client.execute_command("CLUSTER", *command)

    @property
    def is_running(self):
        return self.process.poll() is None

    @property
    def is_primary(self):
        with suppress(redis.BusyLoadingError):
            return self.client.role()[0] == b"master"

    def slots(self):
        """Its view: each range's first and last slot, and the ports of its primary and then its replicas."""
        return sorted(
            (first, last, [primary[1], *sorted(replica[1] for replica in replicas)])
            for first, last, primary, *replicas in self.cluster("SLOTS")
        )


class RedisCluster(ExitStack):
    """Three primaries with equal ranges of slots. `tls` is the paths of a self-signed certificate and its key."""

    def __init__(self, folder, replicas=True, program=None, password=None, tls=None):
        super().__init__()
        self.folder, self.nodes, self._has_replicas = folder, [], replicas
        self._node_options = program, password, tls

    def __enter__(self):
        try:
            self._form()
        except BaseException:
            self.close()
            raise
        return self

    def _form(self):
        primaries = [self._start_node() for _ in range(3)]
        replicas = [self._start_node() for _ in range(3 * self._has_replicas)]
        bounds = pairwise(round(REDIS_CLUSTER_HASH_SLOTS * k / 3) for k in range(4))
        for epoch, (node, (first, end)) in enumerate(zip(primaries, bounds, strict=True), 1):
            node.cluster("ADDSLOTSRANGE", first, end - 1)
            node.cluster("SET-CONFIG-EPOCH", epoch)
        self._meet()
        for replica, primary in zip(replicas, primaries, strict=False):
            replica.cluster("REPLICATE", primary.id)
        self.url = self.nodes[0].url
        self.settle()

    def add_primary(self):
        """One with no slots."""
        node = self._start_node()
        self._meet()
        self.settle()
        return node

    @property
    def primaries(self):
        """Those that have slots."""
        ports = {ports[0] for _, _, ports in self._running[0].slots()}
        return [node for node in self.nodes if node.port in ports]

    def nodes_of(self, key):
        """The primary of a key's slot, and then its replicas."""
        slot, by_port = key_slot(key.encode()), {node.port: node for node in self.nodes}
        ranges = self._running[0].slots()
        return next([by_port[port] for port in ports] for first, last, ports in ranges if first <= slot <= last)

    def primary_of(self, key):
        return self.nodes_of(key)[0]

    def settle(self):
        """Wait until every running node is up, and all agree on the slots and on which of them are replicas."""

        def is_settled():
            with suppress(redis.RedisError):
                views = [node.slots() for node in self._running]
                listed = {port for _, _, ports in views[0] for port in ports}
                replicas = [node for node in self._running if not node.is_primary]
                return (
                    all(view == views[0] for view in views)
                    and all(node.port in listed and node.is_following for node in replicas)
                    and all(b"cluster_state:ok" in node.cluster("INFO") for node in self._running)
                )

        wait_until(is_settled, "the cluster has settled")

    @contextmanager
    def moving(self, key, to=None):
        """Move a key's slot as `redis-cli --cluster reshard` does, by default to another primary.

        It yields a function that moves some of the slot's keys. The rest are moved at the end.
        """
        slot, source = key_slot(key.encode()), self.primary_of(key)
        target = to or next(node for node in self.primaries if node is not source)
        others = [node for node in self.primaries if node not in (source, target)]
        login = ["AUTH", source.password] if source.password else []

        def move(*keys):
            source.client.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, *login, "KEYS", *keys)

        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        try:
            yield move
        finally:
            while keys := source.cluster("GETKEYSINSLOT", slot, 10):
                move(*keys)
            for node in (target, source, *others):
                node.cluster("SETSLOT", slot, "NODE", target.id)
            self.settle()

    def fail_over(self, key, how="killed"):
        """A key's primary is `killed` or `frozen` until its replica has taken over. It then comes back as a replica."""
        self.settle()
        old, replica = self.nodes_of(key)
        old.kill() if how == "killed" else old.freeze()
        wait_until(lambda: replica.is_primary, "the replica has taken over")
        old.start() if how == "killed" else old.thaw()
        wait_until(lambda: not old.is_primary, "the old primary has stepped down")
        self.settle()

    @contextmanager
    def cut_off(self, replica):
        """It gets no writes, while the cluster takes it to be healthy."""
        replica.client.config_set("masterauth", "wrong", "masteruser", "nobody")
        replica.client.client_kill_filter(_type="master")
        try:
            yield
        finally:
            replica.client.config_set("masterauth", replica.password or "", "masteruser", "")

    @contextmanager
    def losing_writes(self, key):
        """At the end a key's primary fails, and its replica takes over without the writes since the start."""
        self.settle()
        primary, replica = self.nodes_of(key)
        with self.cut_off(replica):
            yield
            primary.kill()
        wait_until(lambda: replica.is_primary, "the replica has taken over")
        primary.start()
        self.settle()

    @property
    def _running(self):
        return [node for node in self.nodes if node.is_running]

    def _start_node(self):
        node = Node(self.folder / f"node-{len(self.nodes)}", *self._node_options)
        self.nodes.append(self.enter_context(node))
        return node

    def _meet(self):
        """Each node is introduced to every other, which is quicker than gossip."""
        for k, node in enumerate(self.nodes):
            for other in self.nodes[:k]:
                node.cluster("MEET", "127.0.0.1", other.port, other.bus_port)

        def knows_all(node):
            known = node.cluster("NODES").decode()
            return all(other.id in known for other in self.nodes) and "handshake" not in known

        wait_until(lambda: all(map(knows_all, self.nodes)), "the nodes know each other")
