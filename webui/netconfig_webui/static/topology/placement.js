// Gives each node a place. The same map always gets the same ones.

import { byHops } from "./stress.js";

const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const MOST_ON_A_RING = 24;

// `hub` is the router that a host is set around, or -1. `orbit` is how far out a router's hosts reach.
export function place({ nodes, neighbours, geographic, radio }) {
  const hub = Int32Array.from(nodes, (node, index) => {
    const [router, ...others] = neighbours[index];
    const hangs = node.host && router !== undefined && !others.length && !nodes[router].host;
    return hangs && (!node.position || `${node.position}` === `${nodes[router].position}`) ? router : -1;
  });
  const core = [...nodes.keys()].filter((node) => hub[node] < 0);
  const near = neighbours.map((others) => others.filter((other) => hub[other] < 0));
  const given = core.filter((node) => nodes[node].position);
  const [x, y, orbit] = [0, 0, 0].map(() => new Float64Array(nodes.length));
  const places = { x, y, hub, orbit, isGiven: 2 * given.length >= core.length, guessed: core.length - given.length };
  if (places.isGiven) {
    const latitude = given.reduce((sum, node) => sum + nodes[node].position[1], 0) / given.length;
    const squeeze = geographic ? Math.max(0.2, Math.cos((latitude * Math.PI) / 180)) : 1;
    for (const node of given) [x[node], y[node]] = [nodes[node].position[0] * squeeze, -nodes[node].position[1]];
    if (radio) return places;
    fillIn(places, core, given, near);
  } else {
    const rank = new Map(core.map((node, index) => [node, index]));
    const found = byHops(core.map((node) => near[node].map((other) => rank.get(other))));
    core.forEach((node, index) => ([x[node], y[node]] = [found.x[index], found.y[index]]));
  }
  setHostsAround(places, core, near, neighbours);
  return places;
}

// The median edge, or in a crowded map the room that each node has.
function spacing({ x, y }, nodes, near) {
  const known = new Set(nodes);
  const lengths = nodes.flatMap((a) => near[a].slice(0, 8).filter((b) => known.has(b)).map((b) => Math.hypot(x[a] - x[b], y[a] - y[b])));
  const sorted = Float64Array.from(lengths.filter(Boolean)).sort();
  const span = (values) => nodes.reduce((most, node) => Math.max(most, values[node]), -Infinity) - nodes.reduce((least, node) => Math.min(least, values[node]), Infinity);
  return Math.min(sorted[sorted.length >> 1] ?? Infinity, Math.max(span(x), span(y)) / Math.sqrt(nodes.length)) || 1;
}

// Puts nodes without a position near their neighbours, and parts those that have the same one.
function fillIn(places, core, given, near) {
  const { x, y } = places;
  const step = spacing(places, given, near);
  const crowds = new Map();
  const spot = (node) => `${x[node]} ${y[node]}`;
  const settle = (node, room) => {
    const earlier = crowds.get(spot(node)) ?? 0;
    crowds.set(spot(node), earlier + 1);
    x[node] += room * Math.sqrt(earlier) * Math.cos(earlier * GOLDEN_ANGLE);
    y[node] += room * Math.sqrt(earlier) * Math.sin(earlier * GOLDEN_ANGLE);
    if (!crowds.has(spot(node))) crowds.set(spot(node), 1);
  };
  given.forEach((node) => settle(node, step / 4));
  const placed = new Set(given);
  const spread = (queue) => {
    for (const from of queue) {
      for (const node of near[from]) {
        if (placed.has(node)) continue;
        const anchors = near[node].filter((other) => placed.has(other));
        for (const values of [x, y]) values[node] = anchors.reduce((sum, other) => sum + values[other], 0) / anchors.length;
        settle(node, step / 2);
        placed.add(node);
        queue.push(node);
      }
    }
  };
  spread([...given]);
  // Parts that have no position at all go below the rest.
  const lowest = given.reduce((a, b) => (y[b] > y[a] ? b : a));
  for (const node of core) {
    if (placed.has(node)) continue;
    [x[node], y[node]] = [x[lowest], y[lowest] + 2 * step];
    settle(node, step);
    placed.add(node);
    spread([node]);
  }
}

function setHostsAround(places, core, near, neighbours) {
  const { x, y, hub, orbit } = places;
  const step = spacing(places, core, near);
  for (const router of core) {
    const hosts = neighbours[router].filter((node) => hub[node] === router);
    if (!hosts.length) continue;
    // The first host takes the widest gap between the router's other edges.
    const angles = near[router].map((other) => Math.atan2(y[other] - y[router], x[other] - x[router])).sort((a, b) => a - b);
    const gaps = angles.map((angle, index) => [angle, (angles[index + 1] ?? angles[0] + 2 * Math.PI) - angle]);
    const [start, gap] = gaps.reduce((a, b) => (b[1] > a[1] ? b : a), [0, angles.length ? 0 : 2 * Math.PI]);
    const arc = hosts.length > 6 || !angles.length ? 2 * Math.PI : gap * 0.7;
    orbit[router] = step * (hosts.length > 1 ? 0.38 : 0.25);
    hosts.forEach((host, index) => {
      const isRing = hosts.length <= MOST_ON_A_RING;
      const angle = isRing ? start + gap / 2 + arc * ((index + 0.5) / hosts.length - 0.5) : index * GOLDEN_ANGLE;
      const distance = orbit[router] * (isRing ? 1 : Math.sqrt(0.1 + (0.9 * index) / hosts.length));
      [x[host], y[host]] = [x[router] + distance * Math.cos(angle), y[router] + distance * Math.sin(angle)];
    });
  }
}
