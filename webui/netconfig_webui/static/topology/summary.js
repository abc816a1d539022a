// A topology in words: its row in a list, its verdict, and what can be done to it.

import { call } from "../api.js";
import { askAbout, askToExtend } from "../dialogs.js";
import { button, element, figures, pill, toast } from "../dom.js";
import { count, expiry, microseconds, moment, plural, size } from "../format.js";
import { live, LOAD_COLUMNS } from "../freshness.js";
import { sliver } from "../session.js";
import { degradedNotice, state, verdictCell } from "../verdict.js";

const ENDS = { down: "taken down", expired: "expired", lost: "lost", failed: "failed to come up" };

export const keyOf = ({ sliver, name, created, seed }) => `${sliver} ${name} ${created} ${seed}`;
export const pathOf = ({ name }) => `/topologies/${encodeURIComponent(name)}`;

const life = (topology) => (topology.end ? `${ENDS[topology.end] ?? topology.end}, ${moment(topology.ended)}` : `up, ends ${expiry(topology)}`);

function fidelity(topology) {
  const [tone, label] = state(topology, topology.packets > 0);
  return [tone, topology.end ? ({ good: "Kept up", plain: "No traffic" }[tone] ?? label) : label];
}

const sizeWords = ({ size }) => `${plural(size.hosts, "host")}, ${plural(size.routers, "router")}, ${plural(size.edges, "edge")}`;

// All that a topology's revision stands for, to show what has changed.
function facts(topology) {
  const { created, seed, changes, expires } = topology;
  return { "Brought up": moment(created), Seed: String(seed), Size: sizeWords(topology), Changes: count(changes), Ends: moment(expires) };
}

export const COLUMNS = {
  Fidelity: (each) => verdictCell(each, fidelity(each)),
  ...LOAD_COLUMNS,
  State: life,
  Size: sizeWords,
};

export function summary(topology, refresh) {
  const title = element("div.title", element("h2", topology.name), live(pill(...fidelity(topology))), element("span.muted", life(topology)));
  const counted = (text) => (topology.end ? text : live(text));
  const totals = figures({
    Sent: counted(`${plural(topology.packets, "packet")}, ${size(topology.bytes)}`),
    Delivered: counted(count(topology.delivered)),
    "Dropped by pipes": counted(count(Object.values(topology.drops).reduce((sum, each) => sum + each, 0))),
    "Without a route": counted(count(topology.unroutable)),
    "Lateness, 99th percentile": counted(microseconds(topology.lateness_us.p99)),
    Seed: String(topology.seed),
  });
  return [element("div.heading", title, !topology.end && actions(topology, refresh)), verdict(topology), totals];
}

function verdict(topology) {
  const { name, end, packets } = topology;
  const [tone] = fidelity(topology);
  if (topology.fidelity === "degraded") return degradedNotice("topology", topology, tone);
  let words = `The emulator ${end ? "kept" : "has kept"} up, over ${plural(packets, "packet")}. Drops, if any, are the map's own.`;
  if (!packets) words = end ? "Nothing was sent." : `Nothing has been sent yet. “netconfig topology exec ${name} HOST -- COMMAND” runs a program on a host.`;
  return element(`p.notice.live.${tone}`, words);
}

function actions(topology, refresh) {
  const { name } = topology;
  const path = pathOf(topology);
  const subject = () => ({ seen: topology, facts, read: () => call("GET", path, { sliver }) });
  const extend = () => {
    const send = (query, body, revision) => call("POST", `${path}/refresh`, { sliver, ...query }, body, revision);
    askToExtend(name, subject(), send, refresh);
  };
  const takeDown = () => {
    const question = { title: `Take down ${name}?`, text: "The programs on its hosts are ended too. Its final report is kept.", confirm: "Take down" };
    askAbout(subject(), question, async (revision) => {
      await call("DELETE", path, { sliver }, undefined, revision);
      toast(`Took down ${name}`);
      refresh();
    });
  };
  return element("div.actions", button(".changes", "Extend", extend), button(".changes.danger", "Take down", takeDown));
}
