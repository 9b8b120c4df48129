// The HTTP API. The token lives in this tab's session storage, and travels only in a header.

const TOKEN = "goalpost.token";

/** A request that failed. Its status is 0 when no answer came. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string | null} token */
export function keepToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {Query} query parameters, of which empty ones are left out */
export function queryString(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return pairs.length ? `?${new URLSearchParams(pairs).toString()}` : "";
}

/**
 * One segment of a path. URL parsers drop `.` and `..`, so the gateway takes them after U+007F.
 * @param {string} name
 */
export function segment(name) {
  return encodeURIComponent(name === "." || name === ".." ? `\x7f${name}` : name);
}

/**
 * @param {string} path below `/v1/`
 * @param {{query?: Query, method?: string, body?: unknown, accept?: string, signal?: AbortSignal}} options
 */
async function request(path, { query = {}, method, body, accept = "*/*", signal }) {
  const headers = new Headers({ accept, authorization: `Bearer ${sessionStorage.getItem(TOKEN) ?? ""}` });
  if (body !== undefined) headers.set("content-type", "application/json");
  const options = { method, headers, signal, body: JSON.stringify(body), cache: /** @type {const} */ ("no-store") };
  const response = await fetch(`v1/${path}${queryString(query)}`, options).catch(() => {
    throw new Refusal(0, "goalpost is out of reach.");
  });
  if (response.ok) return response;
  const problem = /** @type {Promise<{detail?: string}>} */ (response.json().catch(() => ({})));
  throw new Refusal(response.status, (await problem).detail ?? `The gateway answered ${String(response.status)}.`);
}

/** @type {(response: Promise<Response>) => Promise<unknown>} */
const decoded = async (response) => (await response).json();

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export async function read(path, query) {
  return /** @type {T} */ (await decoded(request(path, { query })));
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export async function readText(path, query) {
  return (await request(path, { query })).text();
}

/**
 * @template T
 * @param {"POST" | "PATCH"} method
 * @param {string} path
 * @param {unknown} body
 * @returns {Promise<T>}
 */
export async function write(method, path, body) {
  return /** @type {T} */ (await decoded(request(path, { method, body })));
}

/**
 * Turns "not found" into null, for `catch`.
 * @param {unknown} error
 */
export function absent(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}

/**
 * Reads server-sent events until the stream ends or breaks. `EventSource` cannot send a header.
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(data: string) => void} receive
 */
export async function follow(path, query, signal, receive) {
  const response = await request(path, { query, signal, accept: "text/event-stream" });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (!chunk?.value) return;
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) receive(line.slice("data:".length));
  }
}
