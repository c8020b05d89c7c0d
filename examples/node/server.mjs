// A storefront whose pages are each one call to Redis: `npm install`, then `npm start`. docs/clients.md has the steps.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { callFor } from "./redis.mjs";
import * as shelves from "./shelves.mjs";
import * as views from "./views.mjs";

const { PORT = 3000, API_URL, API_KEY = "" } = process.env;
const MAX_CART = 20;
const FILLERS = ["trending", "catalogue"]; // the sources of entries that only fill a list up
const style = await readFile(new URL("style.css", import.meta.url));

/** The entries of each named shelf. */
async function lookUp(user, placement, named) {
  const request = JSON.stringify({ user, placement, shelves: Object.values(named) });
  const reply = JSON.parse(await callFor(user, "recs_page", request));
  return Object.fromEntries(Object.keys(named).map((name, k) => [name, reply.shelves[k].items]));
}

/** Tells stream-recs what a visitor did. The shop stays open if that fails. */
async function send(...events) {
  if (!API_URL || !events.length) return;
  try {
    const reply = await fetch(`${API_URL}/v1/events`, {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${API_KEY}` },
      body: JSON.stringify(events),
      signal: AbortSignal.timeout(2000),
    });
    const answer = await reply.text();
    if (!reply.ok) throw new Error(answer);
  } catch (error) {
    console.error(`Events were not sent to ${API_URL}: ${error.message}`);
  }
}

/** Tells stream-recs which items a page recommends, and returns its shelves. The page does not wait for that. */
function shown(user, placement, found) {
  const { details, colours, ...recommended } = found;
  const items = Object.values(recommended).flatMap((entries) => entries.map(({ item }) => item));
  if (items.length) send({ kind: "impression", user, placement, items, ts: Date.now() });
  return found;
}

/** The shelves of a page that draws every entry. The lookup and the impression name the same placement. */
const show = async (user, placement, named) => shown(user, placement, await lookUp(user, placement, named));

class NotFound extends Error {}

const isId = (value) => typeof value === "string" && value !== "" && Buffer.byteLength(value) <= 256;

function id(value) {
  if (!isId(value)) throw new NotFound();
  return value;
}

function known(entry) {
  if (!entry || entry.source === "unknown") throw new NotFound();
  return entry;
}

// A GET returns its page. A POST changes the visitor, and returns where to go next.
const routes = {
  "GET /": async (visitor) => views.home(visitor, await show(visitor.user, "home", shelves.home())),

  async "GET /product"(visitor, { item, group }) {
    const found = await lookUp(visitor.user, "product", shelves.product(id(item), group && id(group)));
    known(found.details[0]);
    found.together = found.together.filter(({ source }) => !FILLERS.includes(source));
    await send({ user: visitor.user, item, kind: "click" });
    return views.product(visitor, shown(visitor.user, "product", found));
  },

  "GET /cart": async (visitor) => views.cart(visitor, await show(visitor.user, "cart", shelves.cart(visitor.cart))),

  async "GET /category"(visitor, { tag, under }) {
    const limit = Number.isFinite(Number(under)) ? Number(under) : 0;
    return views.category(visitor, await show(visitor.user, "category", shelves.category(id(tag), limit)), tag, limit);
  },

  async "POST /add"(visitor, { item }) {
    visitor.cart = [...new Set([...visitor.cart, id(item)])].slice(-MAX_CART);
    await send({ user: visitor.user, item, kind: "cart" });
    return "/cart";
  },

  "POST /remove"(visitor, { item }) {
    visitor.cart = visitor.cart.filter((each) => each !== item);
    return "/cart";
  },

  // The lines of an order share a time, which is how `bought_together` knows them.
  async "POST /order"(visitor) {
    const { lines } = await lookUp(visitor.user, "order", { lines: shelves.details(visitor.cart) });
    const order = { user: visitor.user, kind: "purchase", ts: Date.now() };
    await send(...lines.map(({ item, attributes }) => ({ ...order, item, value: attributes?.price })));
    visitor.cart = [];
    return "/";
  },

  "POST /sign-in"(visitor, { user }) {
    Object.assign(visitor, asVisitor(user, []));
    return "/";
  },
};

const asVisitor = (user, cart) => ({
  user: isId(user) ? user : `guest-${crypto.randomUUID().slice(0, 8)}`,
  cart: cart.filter(isId).slice(-MAX_CART),
});

// The cookie is not signed, so anyone may shop as anyone. A real shop takes the user from its own sessions.
function readCookie(header = "") {
  const saved = new URLSearchParams(header.match(/(?:^|; )visitor=([^;]*)/)?.[1]);
  return asVisitor(saved.get("user"), saved.getAll("cart"));
}

function asCookie({ user, cart }) {
  const saved = new URLSearchParams([["user", user], ...cart.map((item) => ["cart", item])]);
  return `visitor=${saved}; Path=/; HttpOnly; SameSite=Lax`;
}

async function answer(request, visitor) {
  const url = URL.parse(request.url, "http://127.0.0.1");
  if (url?.pathname === "/style.css") return [200, { "Content-Type": "text/css" }, style];
  const route = routes[`${request.method} ${url?.pathname}`];
  if (!route) throw new NotFound();
  const form = new URLSearchParams(await text(request));
  const result = await route(visitor, Object.fromEntries([...url.searchParams, ...form]));
  const cookie = { "Set-Cookie": asCookie(visitor) };
  return request.method === "POST" ? [303, { ...cookie, Location: result }] : [200, cookie, String(result)];
}

function apologise(error, visitor) {
  if (error instanceof NotFound) return [404, {}, String(views.problem(visitor, "There is no such page."))];
  console.error(error);
  return [503, {}, String(views.problem(visitor, "The shelves could not be read. The server's log says why."))];
}

const server = createServer(async (request, response) => {
  const visitor = readCookie(request.headers.cookie);
  const [status, headers, body] = await answer(request, visitor).catch((error) => apologise(error, visitor));
  response.writeHead(status, {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self'",
    "Cache-Control": "no-store",
    ...headers,
  });
  response.end(body);
});
server.listen(PORT, "127.0.0.1", () => console.log(`The shop is at http://127.0.0.1:${server.address().port}`));
