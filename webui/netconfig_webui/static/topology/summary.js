// A topology in words: its row in a list, its verdict, and what can be done to it.

import { call, sliver } from "../api.js";
import { ask, button, element, figures, pill, toast } from "../dom.js";
import { count, expiry, microseconds, moment, plural, size, state } from "../format.js";

const ENDS = { down: "taken down", expired: "expired", lost: "lost", failed: "failed to come up" };

export const keyOf = ({ sliver, name, created, seed }) => `${sliver} ${name} ${created} ${seed}`;
export const pathOf = ({ name }) => `/topologies/${encodeURIComponent(name)}`;

const life = (topology) => (topology.end ? `${ENDS[topology.end] ?? topology.end}, ${moment(topology.ended)}` : `up, ends ${expiry(topology)}`);

function fidelity(topology) {
  const [tone, label] = state({ fidelity: topology.fidelity, matched: topology.packets > 0 });
  return [tone, topology.end ? ({ good: "Kept up", plain: "No traffic" }[tone] ?? label) : label];
}

export const COLUMNS = {
  Fidelity: (each) => pill(...fidelity(each)),
  State: life,
  Size: ({ size }) => `${plural(size.hosts, "host")}, ${plural(size.routers, "router")}, ${plural(size.edges, "edge")}`,
};

export function summary(topology, refresh) {
  const title = element("div.title", element("h2", topology.name), pill(...fidelity(topology)), element("span.muted", life(topology)));
  const totals = figures({
    Sent: `${plural(topology.packets, "packet")}, ${size(topology.bytes)}`,
    Delivered: count(topology.delivered),
    "Dropped by pipes": count(Object.values(topology.drops).reduce((sum, each) => sum + each, 0)),
    "Without a route": count(topology.unroutable),
    "Lateness, 99th percentile": microseconds(topology.lateness_us.p99),
    Seed: String(topology.seed),
  });
  return [element("div.heading", title, !topology.end && actions(topology, refresh)), verdict(topology), totals];
}

function verdict(topology) {
  const { name, end, packets, fidelity_reasons } = topology;
  let words = `The emulator ${end ? "kept" : "has kept"} up, over ${plural(packets, "packet")}. Drops, if any, are the map's own.`;
  if (topology.fidelity === "degraded") words = `Measurements on this topology may be off: ${fidelity_reasons.join("; ")}.`;
  else if (!packets) words = end ? "Nothing was sent." : `Nothing has been sent yet. “netconfig topology exec ${name} HOST -- COMMAND” runs a program on a host.`;
  return element(`p.notice.${fidelity(topology)[0]}`, words);
}

function actions(topology, refresh) {
  const [{ name, expires }, path] = [topology, pathOf(topology)];
  const extend = () => {
    const days = Math.ceil((expires - Date.now() / 1000) / 86400 + 0.5);
    const question = { title: `Extend ${name}`, text: `It ends ${expiry(topology)}.`, field: "Time from now", value: `${days}days`, confirm: "Extend" };
    ask(question, async (lifetime) => {
      const send = (query) => call("POST", `${path}/refresh`, { sliver, ...query }, lifetime ? { lifetime } : {});
      if ((await send({ dry_run: true })).expires < expires) throw new Error("That would end it sooner. Give a longer time.");
      toast(`${name} now ends ${expiry(await send())}`);
      refresh();
    });
  };
  const takeDown = () => {
    const question = { title: `Take down ${name}?`, text: "The programs on its hosts are ended too. Its final report is kept.", confirm: "Take down" };
    ask(question, async () => {
      await call("DELETE", path, { sliver });
      toast(`Took down ${name}`);
      refresh();
    });
  };
  return element("div.actions", button(".changes", "Extend", extend), button(".changes.danger", "Take down", takeDown));
}
