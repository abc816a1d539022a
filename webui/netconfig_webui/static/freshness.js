// Keeps a page fresh. In an outage it says so, and takes away the figures that would pass for live ones.

import { call } from "./api.js";
import { byId, element } from "./dom.js";
import { clock, perSecond, rate } from "./format.js";

const REFRESH_MS = 2000;
// A refresh that takes longer leaves figures that are too old to pass for live ones.
const PATIENCE_MS = 4000;
const BACKEND_DOWN = "The backend, netconfigd, is not answering.";
const SLOW = "The node is slow to answer.";
const ENGINE_DOWN = "The emulation engine is down, so no traffic is being emulated.";

let isEngineDown = false;

// Marks what holds only at this moment, such as a rate or a verdict.
export const live = (...content) => element("span.live", ...content);
// The same, for what only a running engine can tell.
export const fromEngine = (...content) => live(...(isEngineDown ? ["–"] : content));

export const LOAD_COLUMNS = {
  Traffic: ({ load }) => fromEngine(rate(load.throughput_bps)),
  Packets: ({ load }) => fromEngine(perSecond(load.packets_per_second)),
};

// Returns null if the dashboard itself does not answer.
async function askHealth() {
  const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
  return fetch(`${document.body.dataset.root}healthz`, options).then((response) => response.json()).catch(() => null);
}

function outageWords(cause, freshAt) {
  const age = freshAt ? ` What you see is from ${clock(freshAt)}, without its live figures.` : "";
  return `${cause}${age} This page keeps trying.`;
}

function showNotice(text) {
  // A screen reader would repeat it at each change.
  if (byId("outage").textContent !== text) byId("outage").textContent = text;
  byId("outage").hidden = !text;
}

function goStale(notice) {
  document.body.dataset.stale = "";
  for (const figure of document.querySelectorAll(".live")) figure.replaceChildren("–");
  dispatchEvent(new Event("stale"));
  showNotice(notice);
}

// Runs `load` now and, with `repeat`, every two seconds. Either way it notices an outage, says so and tries again.
// The result runs it again at once. When it fails, `window` gets the event "stale".
export function keepFresh(load, { repeat = true } = {}) {
  let timer;
  let queue = Promise.resolve();
  let freshAt = null;
  const attempt = async (isAsked) => {
    clearTimeout(timer);
    const patience = setTimeout(() => "stale" in document.body.dataset || goStale(outageWords(isEngineDown ? ENGINE_DOWN : SLOW, freshAt)), PATIENCE_MS);
    try {
      const health = await askHealth();
      if (health && !health.backend) throw new Error(BACKEND_DOWN);
      const isDue = isAsked || repeat || "stale" in document.body.dataset || isEngineDown !== (health?.engine === false);
      isEngineDown = health?.engine === false;
      if (isDue) {
        await load();
        freshAt = Date.now() / 1000;
      } else await call("GET", "/session");
      delete document.body.dataset.stale;
      showNotice(isEngineDown ? outageWords(ENGINE_DOWN, null) : "");
    } catch (error) {
      // While the backend waits for a stuck engine, requests fail in more ways than one.
      const cause = isEngineDown && error.code ? ENGINE_DOWN : error.message;
      goStale(error.isRefusal ? error.message : outageWords(cause, freshAt));
    }
    clearTimeout(patience);
    if (!document.hidden) timer = setTimeout(() => enqueue(false), REFRESH_MS);
  };
  // One at a time, so that a slow reply cannot overwrite a later one.
  const enqueue = (isAsked) => (queue = queue.then(() => attempt(isAsked)));
  const refresh = () => enqueue(true);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return refresh;
}
