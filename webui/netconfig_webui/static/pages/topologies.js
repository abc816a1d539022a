import { call } from "../api.js";
import { button, byId, show, table } from "../dom.js";
import { keepFresh } from "../freshness.js";
import { Pager } from "../lists.js";
import { sliver } from "../session.js";
import { LiveMap } from "../topology/live-map.js";
import { COLUMNS, keyOf, summary } from "../topology/summary.js";

const pager = new Pager(5, () => refresh());
const map = new LiveMap();
// The name outlasts a reload. The key tells apart those that have had one name.
let wanted = { name: new URLSearchParams(location.search).get("name") };

function choose(topology) {
  wanted = { name: topology.name, key: keyOf(topology), wasUp: !topology.end };
}

function pick(topology) {
  choose(topology);
  history.replaceState(null, "", `?${new URLSearchParams({ ...(sliver && { sliver }), name: topology.name })}`);
  refresh();
}

const refresh = keepFresh(async () => {
  const { topologies } = await call("GET", "/topologies", { sliver, with_ended: true });
  topologies.reverse().sort((a, b) => Boolean(a.end) - Boolean(b.end));
  const named = topologies.filter((each) => each.name === wanted.name);
  // Whoever watches an experiment that is run again wants the new one.
  const again = wanted.wasUp && named.find((each) => !each.end);
  const chosen = again || (named.find((each) => keyOf(each) === wanted.key) ?? named[0] ?? (wanted.name ? null : topologies[0]));
  byId("unknown").hidden = Boolean(chosen) || !wanted.name;
  byId("unknown").textContent = `There is no topology “${wanted.name}”.${topologies.length ? " Choose one below." : ""}`;
  byId("empty").hidden = topologies.some((each) => !each.end);
  byId("empty").firstElementChild.textContent = topologies.length ? "No topology is up" : "No topologies yet";
  byId("list").hidden = !topologies.length;
  byId("chosen").hidden = !chosen;
  if (chosen && keyOf(chosen) !== wanted.key) choose(chosen);

  const name = (each) => button(".quiet", each.name, () => pick(each), { "aria-current": each === chosen && "true" });
  show(byId("topologies"), table(topologies.slice(pager.offset, pager.offset + pager.limit), keyOf, { Name: name, ...COLUMNS }));
  pager.show(topologies.length);
  if (!chosen) return map.clear();
  show(byId("summary"), summary(chosen, refresh));
  // Without the engine there is no traffic to draw.
  if (chosen.end || chosen.episodes.some(({ cause, end }) => cause === "engine" && end === null)) return map.clear();
  try {
    await map.update(chosen);
  } catch (error) {
    if (error.code !== "topology_not_found") throw error;
  }
});

addEventListener("stale", () => map.clear());
