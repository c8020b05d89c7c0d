// Reads a shop page's lists straight from Redis: `npm install`, then `node front-end.mjs bob tent`.
import { createClient } from "redis";

const { REDIS_URL = "redis://127.0.0.1:6379", NAMESPACE = "recs" } = process.env;
const redis = await createClient({ url: REDIS_URL }).connect();

async function lookup(name, subjects, n, options = {}) {
  const reply = await redis.fCallRo(name, {
    keys: [NAMESPACE],
    arguments: [...subjects, String(n), JSON.stringify(options)],
  });
  return JSON.parse(reply).items;
}

const [user, item] = process.argv.slice(2);
const [forYou, similar, withBasket, trending] = await Promise.all([
  lookup("recs_for_user", [user], 10),
  lookup("recs_similar", [item], 5, { user }),
  lookup("recs_for_items", [JSON.stringify([item])], 5),
  lookup("recs_trending", [], 5, { tags: ["camping"] }),
]);

console.log(JSON.stringify({ forYou, similar, withBasket, trending }, null, 2));
await redis.close();
