// Calls the server, and asks for the API key when the server wants one.

import { byId } from "./dom.js";

const KEY = "stream-recs-key";
const NOT_JSON = { 414: "that id is too long", 500: "the server failed: see its log" };
const dialog = byId("sign-in");
let signingIn = null;

// Every failure is an Error whose message is fit to show. Options are a `query`, a `body` and a `timeout` in seconds.
export const call = async (path, options) => (await request(path, options)).json;

// For a route that gives part of a long list.
export async function callForPart(path, query) {
  const { json, response } = await request(path, { query });
  return { rows: json, total: Number(response.headers.get("X-Total-Count")) };
}

async function request(path, options) {
  for (;;) {
    await signingIn;
    const key = sessionStorage.getItem(KEY);
    const { json, response } = await send(path, key, options);
    if (response.ok) return { json, response };
    if (response.status !== 401 && response.status !== 403) throw new Error(sentence(json.detail));
    if (key === sessionStorage.getItem(KEY)) signingIn ??= signIn(key ? "That is not the API key." : "");
  }
}

async function send(path, key, { query, body, timeout = 15 } = {}) {
  try {
    const response = await fetch(`v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(1000 * timeout),
    });
    const detail = NOT_JSON[response.status];
    return { response, json: detail ? { detail } : await response.json() };
  } catch {
    // Refused, cut off, timed out, or answered by a proxy's own error page.
    throw new Error("The server does not answer.");
  }
}

const sentence = (words = NOT_JSON[500]) => `${words[0].toUpperCase()}${words.slice(1)}.`;

function signIn(complaint) {
  byId("key-error").textContent = complaint;
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      // A header holds bytes, one to a character.
      sessionStorage.setItem(KEY, String.fromCharCode(...new TextEncoder().encode(byId("key").value)));
      byId("key").value = "";
      signingIn = null;
      resolve();
    };
  });
}
