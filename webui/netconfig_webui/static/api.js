// Calls the API, and keeps a page fresh through outages.

const page = document.body.dataset;
const REFRESH_MS = 2000;
const PATIENCE_MS = 15000;

// The sliver whose pages an administrator is looking at. A user's token names their own.
export const sliver = page.sliver;

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return `${page.api}${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

export async function call(method, path, query = {}, body = undefined) {
  const response = await fetch(address(path, query), {
    method,
    headers: { "X-CSRF-Token": page.csrf, ...(body && { "Content-Type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => null);
  return outcome(response?.status, await response?.json().catch(() => null));
}

// Like a POST by `call`, for a body that takes a while to send. `onProgress` gets the share that has gone.
export async function upload(path, query, body, onProgress) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  request.open("POST", address(path, query));
  request.setRequestHeader("X-CSRF-Token", page.csrf);
  request.setRequestHeader("Content-Type", "application/json");
  request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  await new Promise((resolve) => Object.assign(request, { onloadend: resolve }).send(JSON.stringify(body)));
  return outcome(request.status, request.response);
}

function outcome(status, reply) {
  if (status >= 200 && status < 300 && reply) return reply;
  // The session has ended, or another has taken its place in this browser.
  if (status === 401 || reply?.error?.code === "csrf") location.reload();
  const message = reply?.error?.message ?? "the dashboard's server is not answering";
  throw Object.assign(new Error(`${message[0].toUpperCase()}${message.slice(1)}.`), { code: reply?.error?.code });
}

// Runs `load` now and, with `repeat`, every two seconds. Either way it notices an outage, says so and tries again.
// The result runs it again at once.
export function keepFresh(load, { repeat = true } = {}) {
  const outage = document.getElementById("outage");
  let timer;
  let queue = Promise.resolve();
  const attempt = async (isAsked) => {
    clearTimeout(timer);
    try {
      await (isAsked || repeat || !outage.hidden ? load() : call("GET", "/session"));
      outage.hidden = true;
    } catch (error) {
      outage.textContent = `${error.message} What you see may be out of date. This page keeps trying.`;
      outage.hidden = false;
    }
    if (!document.hidden) timer = setTimeout(() => enqueue(false), REFRESH_MS);
  };
  // One at a time, so that a slow reply cannot overwrite a later one.
  const enqueue = (isAsked) => (queue = queue.then(() => attempt(isAsked)));
  const refresh = () => enqueue(true);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}

document.getElementById("log-out").addEventListener("click", async () => {
  try {
    await call("DELETE", "/session");
    location.assign(`${page.root}login`);
  } catch (error) {
    document.getElementById("toast").textContent = error.message;
  }
});
