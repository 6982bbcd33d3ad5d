// Talking to the server. Every URL is relative, so the app may be mounted anywhere.

const TOKEN = `handoffgraph token ${location.pathname}`;

/** Moves a `#token=` out of the address, into storage that ends with the tab. */
export function takeToken() {
  const query = new URLSearchParams(location.hash.slice(1));
  if (!query.has("token")) return false;
  sessionStorage.setItem(TOKEN, query.get("token"));
  query.delete("token");
  const rest = query.size ? `#${query}` : "";
  history.replaceState(null, "", location.pathname + location.search + rest);
  return true;
}

let user = null;

/** From now on the server refuses this tab's requests if they come from anyone but `id`. */
export function actAs(id) {
  user = id;
}

/** Fires "doubt" when a response suggests that the tab's user has changed or signed out. */
export const session = new EventTarget();

export const UNREACHABLE = "The server cannot be reached.";

function unreachable() {
  throw new Error(UNREACHABLE);
}

export async function request(url, { body, signal } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (user !== null && !url.startsWith("api/me?")) {
    headers["Handoffgraph-User"] = encodeURIComponent(user);
  }
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal }).catch(
    unreachable,
  );
  if (response.ok) return response;
  const { status } = response;
  if (headers["Handoffgraph-User"] && [401, 403, 412].includes(status)) {
    session.dispatchEvent(new Event("doubt"));
  }
  const details = await response.json().catch(() => ({}));
  const message = details.error ?? `The server answered ${status}.`;
  throw Object.assign(new Error(message), { status, code: details.code, details });
}

export async function get(name, query = {}, signal = undefined) {
  const response = await request(`api/${name}?${new URLSearchParams(query)}`, { signal });
  return response.json().catch(unreachable);
}

export const post = (name, body, signal = undefined) =>
  request(`api/${name}`, { body: JSON.stringify(body), signal });

/** A response's server-sent events. EventSource could neither POST nor send a token. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch(unreachable);
  let rest = "";
  for (let part = await read(); !part.done; part = await read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data:")) yield JSON.parse(line.slice(5));
  }
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A random id. `crypto.randomUUID` is missing on pages that are not served over HTTPS. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
