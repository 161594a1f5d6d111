// Requests to the service's HTTP API, authenticated with the token in local storage.

const TOKEN_KEY = "skerry token";

export class HttpError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const getSavedToken = () => localStorage.getItem(TOKEN_KEY);

export const saveToken = (token) => localStorage.setItem(TOKEN_KEY, token);

/**
 * Send a request to `api/${path}`, with the options of `fetch` and an optional `token`.
 * @throws {HttpError} If the response has an error status.
 */
export async function sendRequest(path, { token = getSavedToken(), ...options } = {}) {
  const headers = { ...options.headers, Authorization: `Bearer ${token ?? ""}` };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw new HttpError(response.status, detail);
}

export const fetchJson = async (path) => (await sendRequest(path)).json();

export const fetchText = async (path) => (await sendRequest(path)).text();

/**
 * Yield `[name, data]` for each server-sent event, until the stream ends or `signal` aborts it.
 * `EventSource` is unsuitable, because it cannot send the Authorization header.
 */
export async function* streamEvents(path, signal) {
  const { body } = await sendRequest(path, { signal });
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let partialEvent = "";
  while (true) {
    const { done, value } = await reader.read();
    if (done) return;
    const events = (partialEvent + value).split("\n\n");
    partialEvent = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)$/s) ?? [];
      if (name) yield [name, JSON.parse(data)];
    }
  }
}
