// Calls the API with the session's token.

import { element, toast } from "./dom.js";
import { leaveSession, session } from "./session.js";

const TOKEN_HEADER = "X-Netconfig-Token";
const PATIENCE_MS = 15000;
const OUTCOME_UNKNOWN =
  "The change was sent, but the dashboard's server has not answered. It may have been made, or may still be, even if you close this. Check once the server is back.";

// As a `revision`: the change is made only if the thing does not exist.
export const ABSENT = Symbol("absent");

function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return `${document.body.dataset.root}api/v1${path}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

// With a `revision`, a change is made only if the thing still has it. Those of several things are joined by spaces.
export async function call(method, path, query = {}, body = undefined, revision = undefined) {
  const headers = { [TOKEN_HEADER]: session.token };
  if (body) headers["Content-Type"] = "application/json";
  if (revision === ABSENT) headers["If-None-Match"] = "*";
  else if (revision) headers["If-Match"] = revision.split(" ").map((each) => `"${each}"`).join(", ");
  const options = { method, headers, body: body && JSON.stringify(body), signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(address(path, query), options).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (!reply && method !== "GET" && !query.dry_run) throw new Error(OUTCOME_UNKNOWN);
  return outcome(response?.status, reply);
}

// Like a POST by `call`, for a body that takes a while to send. `onProgress` gets the share that has gone.
export async function upload(path, query, body, onProgress, signal) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  request.open("POST", address(path, query));
  request.setRequestHeader(TOKEN_HEADER, session.token);
  request.setRequestHeader("Content-Type", "application/json");
  request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  signal.throwIfAborted();
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => Object.assign(request, { onloadend: resolve }).send(JSON.stringify(body)));
  signal.throwIfAborted();
  return outcome(request.status, request.response);
}

// Saves a reply as a file. A plain link would not carry the token.
export async function download(name, path, query) {
  try {
    const response = await fetch(address(path, query), { headers: { [TOKEN_HEADER]: session.token } }).catch(() => null);
    if (!response?.ok) outcome(response?.status, await response?.json().catch(() => null));
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    toast(error.message);
  }
}

// Ends another session than the page's. One that has ended already is refused, which is as good.
export function revoke({ token }) {
  fetch(address("/session"), { method: "DELETE", headers: { [TOKEN_HEADER]: token }, keepalive: true }).catch(() => {});
}

function outcome(status, reply) {
  if (status >= 200 && status < 300 && reply) return reply;
  if (status === 401 && reply?.error) leaveSession("#ended");
  const message = reply?.error?.message ?? "the dashboard's server is not answering";
  throw Object.assign(new Error(`${message[0].toUpperCase()}${message.slice(1)}.`), { code: reply?.error?.code, isRefusal: status < 500 });
}
