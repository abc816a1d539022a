// Places a graph so that distances follow hop counts: stress, lessened by stochastic gradient descent with a fixed seed.
// A large graph measures only to some far-flung pivots and to each node's surroundings, so the work is bounded.

const MOST_PAIRS = 300_000;
const MOST_VISITS = 10_000_000;
const MOST_NEARBY = 40;
const ROUNDS = 25;

// `near` lists each node's neighbours.
export function byHops(near) {
  const count = near.length;
  const degrees = near.reduce((sum, others) => sum + others.length, 0);
  if (count < 3 || !degrees || (count > 8 && degrees > (count * count) / 2)) {
    const around = (wave) => Float64Array.from(near, (_, node) => wave((2 * Math.PI * node) / count));
    return { x: around(Math.cos), y: around(Math.sin) };
  }
  let seed = 1;
  const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  const pivots = Math.min(count, Math.max(4, Math.floor(Math.min(MOST_PAIRS / count, MOST_VISITS / degrees))));
  const pairs = [...toPivots(near, pivots), ...(pivots < count ? toNearby(near) : [])];
  for (let index = pairs.length - 1; index > 0; index--) {
    const other = Math.floor(random() * (index + 1));
    [pairs[index], pairs[other]] = [pairs[other], pairs[index]];
  }
  const [from, to, hops] = [0, 1, 2].map((field) => Int32Array.from(pairs, (pair) => pair[field]));
  const longest = hops.reduce((a, b) => Math.max(a, b));
  const [x, y] = [0, 0].map(() => Float64Array.from(near, random));
  for (let round = 0; round < ROUNDS; round++) {
    const pace = longest ** 2 * (0.05 / longest ** 2) ** (round / (ROUNDS - 1));
    for (let pair = 0; pair < hops.length; pair++) {
      const a = from[pair], b = to[pair], dx = x[a] - x[b], dy = y[a] - y[b];
      const length = Math.sqrt(dx * dx + dy * dy) || 1e-9;
      const pull = (Math.min(1, pace / (hops[pair] * hops[pair])) * (length - hops[pair])) / (2 * length);
      x[a] -= pull * dx;
      y[a] -= pull * dy;
      x[b] += pull * dx;
      y[b] += pull * dy;
    }
  }
  return lying(x, y);
}

function toPivots(near, pivots) {
  const [pairs, nearest] = [[], new Float64Array(near.length).fill(Infinity)];
  for (let pivot = 0; pivots-- > 0; pivot = nearest.reduce((best, hops, node) => (hops > nearest[best] ? node : best), 0)) {
    const [hops, queue] = [new Int32Array(near.length).fill(-1), [pivot]];
    hops[pivot] = 0;
    for (const node of queue) {
      for (const other of near[node]) {
        if (hops[other] >= 0) continue;
        hops[other] = hops[node] + 1;
        queue.push(other);
      }
    }
    // Parts that nothing joins lie beside each other.
    const apart = Math.max(hops[queue.at(-1)] + 1, Math.ceil(Math.sqrt(near.length) / 2));
    hops.forEach((found, node) => {
      const distance = found < 0 ? apart : found;
      nearest[node] = Math.min(nearest[node], distance);
      if (nearest[node]) pairs.push([pivot, node, distance]);
    });
  }
  return pairs;
}

function toNearby(near) {
  const most = Math.max(2, Math.min(MOST_NEARBY, MOST_PAIRS / near.length));
  return near.flatMap((_, start) => {
    const hops = new Map([[start, 0]]);
    for (const [node, distance] of hops) {
      for (const other of near[node]) {
        if (hops.size > most) break;
        if (!hops.has(other)) hops.set(other, distance + 1);
      }
    }
    return [...hops].slice(1).map(([node, distance]) => [start, node, distance]);
  });
}

// Turns the long axis level, as screens are wide.
function lying(x, y) {
  const mean = (value) => x.reduce((sum, _, node) => sum + value(node), 0) / x.length;
  const covariance = (a, b) => mean((node) => a[node] * b[node]) - mean((node) => a[node]) * mean((node) => b[node]);
  const angle = Math.atan2(2 * covariance(x, y), covariance(x, x) - covariance(y, y)) / 2;
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return { x: x.map((_, node) => x[node] * cos + y[node] * sin), y: y.map((_, node) => y[node] * cos - x[node] * sin) };
}
