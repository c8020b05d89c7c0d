// Calls the lookups, on one Redis or on a cluster.
import { crc32 } from "node:zlib";
import { createClient, createCluster } from "redis";

const { REDIS_URL = "redis://127.0.0.1:6379", NAMESPACE = "recs", SHARDS = 1, CLUSTER } = process.env;

// With no offline queue, a page fails at once while Redis is away, and the client reconnects by itself.
function newClient() {
  if (CLUSTER !== "yes") return createClient({ url: REDIS_URL, disableOfflineQueue: true });
  const { protocol, username, password } = new URL(REDIS_URL);
  const login = { username: decodeURIComponent(username), password: decodeURIComponent(password) };
  const defaults = { ...login, socket: { tls: protocol === "rediss:" }, disableOfflineQueue: true }; // for every node
  return createCluster({ rootNodes: [{ url: REDIS_URL }], defaults });
}

const redis = newClient();
await redis.on("error", (error) => console.error(`Redis: ${error.message}`)).connect();

const keyOf = (user) => (SHARDS > 1 ? `${NAMESPACE}:read:{shard${crc32(user) % SHARDS}:v4}` : NAMESPACE);

/** The JSON reply of a lookup whose arguments name this user. */
export const callFor = (user, name, ...args) => redis.fCallRo(name, { keys: [keyOf(user)], arguments: args });
