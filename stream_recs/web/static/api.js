// Calls the server, and asks for the API key when the server wants one.

import { byId } from "./page.js";

const KEY = "stream-recs-key";
const dialog = byId("sign-in");
let signingIn = null;

export async function call(path, body) {
  for (;;) {
    await signingIn;
    const key = sessionStorage.getItem(KEY);
    const response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
    });
    if (response.ok) return response.json();
    if (response.status !== 401 && response.status !== 403) throw new Error((await response.json()).detail);
    if (key === sessionStorage.getItem(KEY)) signingIn ??= signIn(key ? "That is not the API key." : "");
  }
}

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
