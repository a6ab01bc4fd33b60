// Calls to the dashboard's server. Each ends in time, since a stopped process leaves a request open.

const PATIENCE_MS = { GET: 6000, POST: 60000 };

export class Failure extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function call(url, options) {
  let answer, text;
  try {
    answer = await fetch(url, { ...options, redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS[options.method]) });
    text = await answer.text();
  } catch {
    throw new Failure("the dashboard does not answer");
  }
  // A proxy sends a visitor whose session has ended to its login page.
  if (answer.status === 401 || answer.type === "opaqueredirect") {
    throw new Failure("the hub does not know you: sign in again, and reload the page", 401);
  }
  const isJson = answer.headers.get("content-type")?.startsWith("application/json");
  const body = isJson ? JSON.parse(text) : text;
  if (answer.ok) return body;
  const why = body.error ?? (answer.status === 400 ? text : `the dashboard answers with the status ${answer.status}`);
  throw new Failure(isJson && answer.status === 502 ? `the hub does not answer (${why})` : why, answer.status);
}

export const get = (url) => call(url, { method: "GET" });

export const post = (url, body) =>
  call(url, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

// A `get` for what is costly, which calls again only when the URL or the version is another.
export function remembering() {
  let last = {};
  return async (url, version) => {
    if (last.url !== url || last.version !== version) last = { url, version, body: await get(url) };
    return last.body;
  };
}
