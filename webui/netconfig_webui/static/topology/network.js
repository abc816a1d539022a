// A layout, indexed for drawing, with each pipe's traffic.

import { place } from "./placement.js";

// A shorter interval holds too few packets to give a rate.
const LEAST_INTERVAL_MS = 500;

export class Network {
  // By step. `bps`, `share` and `dropsPerSecond` are since the reading before.
  pipes = new Map();
  // Those with traffic, the fullest first.
  busy = [];
  seconds = null;

  setLayout(layout) {
    const positions = JSON.stringify(layout.nodes.map((node) => node.position));
    const isFirst = !this.nodes;
    Object.assign(this, layout);
    if (isFirst) this.index();
    if (positions === this.positions) return;
    this.before = this.places;
    this.positions = positions;
    this.places = place(this);
  }

  index() {
    this.edgesAt = this.nodes.map(() => []);
    const seen = new Map();
    // Parallel edges are drawn side by side: 0, 1, -1, 2 and so on.
    this.lanes = this.edges.map(({ ends: [a, b] }, edge) => {
      this.edgesAt[a].push(edge);
      this.edgesAt[b].push(edge);
      const pair = Math.min(a, b) * this.nodes.length + Math.max(a, b);
      const rank = seen.get(pair) ?? 0;
      seen.set(pair, rank + 1);
      return Math.ceil(rank / 2) * (rank % 2 ? 1 : -1) * (a < b ? 1 : -1);
    });
    this.neighbours = this.edgesAt.map((edges, node) => [...new Set(edges.map((edge) => this.edges[edge].ends[0] + this.edges[edge].ends[1] - node))]);
    this.machines = [...new Set(this.nodes.map((node) => node.machine))].filter(Boolean).sort();
  }

  setLoads({ loads, now_ms }) {
    const elapsed = now_ms - this.readAt;
    if (elapsed >= 0 && elapsed < LEAST_INTERVAL_MS) return;
    this.seconds = elapsed > 0 ? elapsed / 1000 : null;
    // Counters start again with the engine.
    const perSecond = (now, then = 0) => (this.seconds ? Math.max(0, now - then) / this.seconds : 0);
    const pipes = new Map();
    for (const [step, , bytes, drops, queued, rate] of loads) {
      const old = this.pipes.get(step);
      const bps = 8 * perSecond(bytes, old?.bytes);
      pipes.set(step, { step, bytes, drops, queued, rate, bps, share: rate ? Math.min(1, bps / rate) : null, dropsPerSecond: perSecond(drops, old?.drops) });
    }
    const busy = [...pipes.values()].filter((pipe) => pipe.bps || pipe.dropsPerSecond).sort((a, b) => b.share - a.share || b.bps - a.bps);
    Object.assign(this, { pipes, busy, readAt: now_ms, mostBps: busy.reduce((most, pipe) => Math.max(most, pipe.bps), 1) });
  }

  isShared(edge) {
    return this.edges[edge].pipes.length === 1 && !this.edges[edge].one_way;
  }

  // A failed node takes its edges with it.
  carries(edge) {
    const { up, ends } = this.edges[edge];
    return up && this.nodes[ends[0]].up && this.nodes[ends[1]].up;
  }

  hears(a, b) {
    const { x, y } = this.places;
    return a !== b && this.nodes[a].up && this.nodes[b].up && (x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2 <= this.radio.range ** 2;
  }

  subjectOf(step) {
    return this.radio ? { node: step >> 1 } : { edge: step >> 1 };
  }

  pipeName(step) {
    if (this.radio) return `${this.nodes[step >> 1].name} sends`;
    const names = this.edges[step >> 1].ends.map((end) => this.nodes[end].name);
    return (step % 2 ? names.reverse() : names).join(this.isShared(step >> 1) ? " ↔ " : " → ");
  }

  find(text) {
    const wanted = text.toLowerCase();
    const exact = this.nodes.findIndex((node) => [node.name.toLowerCase(), node.address, node.address6].includes(wanted));
    return exact >= 0 ? exact : this.nodes.findIndex((node) => node.name.toLowerCase().includes(wanted));
  }
}
