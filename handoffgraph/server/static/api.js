// Talking to the server. Every URL is relative, so the app may be mounted anywhere.

const TOKEN = `handoffgraph token ${location.pathname}`;

/** Moves a `#token=` out of the address, into storage that ends with the tab. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  sessionStorage.setItem(TOKEN, token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

export const UNREACHABLE = "The server cannot be reached.";

function unreachable() {
  throw new Error(UNREACHABLE);
}

export async function request(url, { body, signal } = {}) {
  const token = sessionStorage.getItem(TOKEN);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body, signal }).catch(
    unreachable,
  );
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server answered ${response.status}.`), {
    status: response.status,
  });
}

export const get = async (name, query = {}) =>
  (await request(`api/${name}?${new URLSearchParams(query)}`)).json();

export const post = (name, body) => request(`api/${name}`, { body: JSON.stringify(body) });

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
