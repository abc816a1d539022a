// One frame of the map. Its cost is bounded: what cannot be seen is left out, and `notes` say what.

import { count, plural } from "../format.js";
import { loadClass, machineColour } from "./legend.js";

export const LEAST_ORBIT_PIXELS = 7;
const MOST_IDLE_PIXELS = 400_000;
const MOST_IDLE_EDGES = 12_000;
const MOST_BUSY = 1500;
const MOST_BUSY_PIXELS = 150_000;
const MOST_FAILED = 1500;
const MOST_DISCS = 200;
const MOST_PAIRS_TRIED = 500 * 500;
const MOST_LABELLED = 400;
const LANE_PIXELS = 9;
const REACH_PIXELS = 9;
const LABEL_CELL = 7;

export class Picture {
  notes = [];

  constructor(network, view) {
    const { canvas, scale, size } = view;
    const [x, y] = view.project(network.places);
    Object.assign(this, { network, view, scale, size, x, y, pen: canvas.getContext("2d") });
    const [style, colours] = [getComputedStyle(canvas), {}];
    this.colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));

    const { hub, orbit } = network.places;
    // Which sides of the view a node lies beyond. An edge whose ends share one is out of sight.
    this.beyond = Uint8Array.from(x, (_, node) => (x[node] < -9) | ((x[node] > size[0] + 9) << 1) | ((y[node] < -9) << 2) | ((y[node] > size[1] + 9) << 3));
    // An access link is the commonest bottleneck, so one that is full stays in sight.
    const strained = new Set(network.busy.slice(0, MOST_BUSY).filter((pipe) => loadClass(pipe) === "full").flatMap(({ step }) => network.edges[step >> 1]?.ends ?? []));
    this.isFolded = (node) => hub[node] >= 0 && orbit[hub[node]] * scale < LEAST_ORBIT_PIXELS && network.nodes[node].up && !strained.has(node);
    const inView = [...x.keys()].filter((node) => !this.beyond[node]);
    this.nodes = inView.filter((node) => !this.isFolded(node));
    if (this.nodes.length < inView.length) this.notes.push(`Zoom in to see ${plural(inView.length - this.nodes.length, "more host")}.`);
    this.radius = Math.max(1, Math.min(5, Math.sqrt((size[0] * size[1]) / this.nodes.length) / 15));
    this.edges = [];
  }

  draw() {
    const { pen, size, view, network } = this;
    const [width, height] = size.map((length) => Math.round(length * devicePixelRatio));
    if (view.canvas.width !== width || view.canvas.height !== height) Object.assign(view.canvas, { width, height });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, ...size);
    if (network.radio) this.drawRadio();
    else this.drawEdges();
    this.drawLoads();
    this.drawNodes();
    if (this.nodes.length <= MOST_LABELLED) this.drawLabels();
  }

  // Draws on top of the frame.
  highlight({ node, edge }) {
    const { network, pen, x, y } = this;
    pen.globalAlpha = 0.3;
    if (edge !== undefined) this.stroke("text", 14, [this.segment(edge)]);
    else if (network.radio) this.stroke("accent", 2, [...x.keys()].filter((other) => network.hears(node, other)).map((other) => [x[node], y[node], x[other], y[other]]));
    pen.globalAlpha = 1;
    if (network.radio) this.ring(node, network.radio.range * this.scale, "accent", 1.5);
    for (const end of edge === undefined ? [node] : network.edges[edge].ends) this.ring(end, this.radius + 5, "text", 2);
  }

  // The node or edge at a place on the canvas, if any.
  subjectAt([atX, atY]) {
    const nearest = (items, away) => items.reduce((best, item) => (away(item) < best[1] ? [item, away(item)] : best), [undefined, REACH_PIXELS])[0];
    const node = nearest(this.nodes, (each) => Math.hypot(this.x[each] - atX, this.y[each] - atY));
    if (node !== undefined) return { node };
    const edge = nearest(this.edges, (each) => {
      const [x1, y1, x2, y2] = this.segment(each);
      const along = Math.max(0, Math.min(1, ((atX - x1) * (x2 - x1) + (atY - y1) * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2)));
      return Math.hypot(x1 + along * (x2 - x1) - atX, y1 + along * (y2 - y1) - atY);
    });
    return edge === undefined ? null : { edge };
  }

  isSeen(edge) {
    const { ends } = this.network.edges[edge];
    return !(this.beyond[ends[0]] & this.beyond[ends[1]]) && !this.isFolded(ends[0]) && !this.isFolded(ends[1]);
  }

  // About how many pixels an edge covers.
  inkOf(edge) {
    const { x, y, size } = this;
    const { ends } = this.network.edges[edge];
    return Math.min(size[0], Math.abs(x[ends[0]] - x[ends[1]])) + Math.min(size[1], Math.abs(y[ends[0]] - y[ends[1]]));
  }

  // From the first end to the second, `aside` pixels to the right.
  segment(edge, aside = 0) {
    const [{ x, y }, [a, b]] = [this, this.network.edges[edge].ends];
    const shift = (aside + this.network.lanes[edge] * LANE_PIXELS) / (Math.hypot(x[b] - x[a], y[b] - y[a]) || 1);
    const [dx, dy] = [(y[a] - y[b]) * shift, (x[b] - x[a]) * shift];
    return [x[a] + dx, y[a] + dy, x[b] + dx, y[b] + dy];
  }

  drawEdges() {
    const { network, pen } = this;
    const [working, failed] = [[], []];
    let ink = 0;
    network.edges.forEach((_, edge) => {
      if (!this.isSeen(edge)) return;
      (network.carries(edge) ? working : failed).push(edge);
      ink += this.inkOf(edge);
    });
    const idle = sample(working, Math.min(MOST_IDLE_EDGES, (working.length * MOST_IDLE_PIXELS) / ink));
    const broken = sample(failed, MOST_FAILED);
    if (idle.length < working.length) this.notes.push(`Of ${count(working.length)} edges in view, ${count(idle.length)} are drawn in grey.`);
    if (broken.length < failed.length) this.notes.push(`Of ${count(failed.length)} failed edges in view, ${count(broken.length)} are drawn.`);
    this.edges = [...broken, ...idle];
    pen.globalAlpha = idle.length < working.length ? 0.25 : 0.7;
    this.stroke("edge", 1, idle.map((edge) => this.segment(edge)));
    pen.globalAlpha = 1;
    pen.setLineDash(broken.length < MOST_LABELLED ? [4, 4] : []);
    this.stroke("failed", 1, broken.map((edge) => this.segment(edge)));
    pen.setLineDash([]);
    for (const edge of broken.filter((each) => !network.edges[each].up)) {
      const [x1, y1, x2, y2] = this.segment(edge);
      this.cross((x1 + x2) / 2, (y1 + y2) / 2);
    }
  }

  drawRadio() {
    const { network, pen, nodes, x, y } = this;
    const working = [...x.keys()].filter((node) => network.nodes[node].up);
    if (working.length <= MOST_DISCS) {
      pen.globalAlpha = Math.min(0.07, 0.6 / working.length);
      for (const node of working) this.disc(node, network.radio.range * this.scale, "accent");
      pen.globalAlpha = 0.2;
      for (const node of working) this.ring(node, network.radio.range * this.scale, "accent", 1);
    } else this.notes.push("Point at a host to see its range and who hears it.");
    const pairs = nodes.length * working.length > MOST_PAIRS_TRIED ? [] : nodes.flatMap((a) => working.filter((b) => (a < b || this.beyond[b]) && network.hears(a, b)).map((b) => [x[a], y[a], x[b], y[b]]));
    const drawn = sample(pairs, MOST_BUSY * 2);
    if (drawn.length < pairs.length) this.notes.push(`Of ${count(pairs.length)} pairs in range, ${count(drawn.length)} are joined.`);
    pen.globalAlpha = 0.7;
    this.stroke("edge", 1, drawn);
    if (network.before) {
      const [oldX, oldY] = this.view.project(network.before);
      pen.globalAlpha = 0.25;
      this.stroke("text", this.radius, nodes.map((node) => [oldX[node], oldY[node], x[node], y[node]]));
    }
    pen.globalAlpha = 1;
  }

  drawLoads() {
    const { network, pen } = this;
    const seen = network.busy.filter(({ step }) => (network.radio ? !this.beyond[step >> 1] : this.isSeen(step >> 1) && network.carries(step >> 1)));
    let ink = 0;
    const drawn = seen.slice(0, MOST_BUSY).filter(({ step }) => network.radio || (ink += this.inkOf(step >> 1)) < MOST_BUSY_PIXELS);
    if (drawn.length < seen.length) this.notes.push(`Of ${count(seen.length)} pipes with traffic in view, the busiest ${count(drawn.length)} are coloured.`);
    const isCrowded = seen.length > MOST_LABELLED;
    for (const pipe of drawn.reverse()) {
      const [place, colour] = [pipe.step >> 1, loadClass(pipe)];
      const width = isCrowded ? 1 + (pipe.share > 0.9) : 1.5 + 4 * (pipe.share ?? (0.6 * pipe.bps) / network.mostBps);
      if (network.radio) {
        this.ring(place, this.radius + 2 + width / 2, colour, width);
        continue;
      }
      this.edges.push(place);
      const way = network.isShared(place) ? 0 : pipe.step % 2 ? -1 : 1;
      const [x1, y1, x2, y2] = this.segment(place, way * (width / 2 + 0.5));
      this.stroke(colour, width, [[x1, y1, x2, y2]]);
      const length = Math.hypot(x2 - x1, y2 - y1);
      if (!way || isCrowded || length < 28) continue;
      // Half an arrowhead, on the outer side, leaves room for the other direction.
      const [dx, dy] = [x2 - x1, y2 - y1].map((part) => (part * way * (width / 2 + 5)) / length);
      const [midX, midY] = [(x1 + x2) / 2, (y1 + y2) / 2];
      pen.fillStyle = this.colour(colour);
      pen.beginPath();
      pen.moveTo(midX + dx, midY + dy);
      pen.lineTo(midX - dx, midY - dy);
      pen.lineTo(midX - dx - dy, midY - dy + dx);
      pen.fill();
    }
  }

  drawNodes() {
    const { network, pen, x, y } = this;
    for (const node of this.nodes) {
      const { host, machine, up } = network.nodes[node];
      const colour = machine ? machineColour(network.machines.indexOf(machine)) : host ? "text" : "grey";
      const radius = this.radius * (host ? 0.8 : 1);
      pen.fillStyle = this.colour(colour);
      if (!up) this.cross(x[node], y[node]);
      else if (host && radius > 1.5) this.disc(node, radius, colour);
      else pen.fillRect(x[node] - radius, y[node] - radius, 2 * radius, 2 * radius);
    }
  }

  drawLabels() {
    const { network, pen, x, y, size } = this;
    const { hub } = network.places;
    const cell = (column, row) => row * 4096 + column;
    const taken = new Set(this.nodes.map((node) => cell(Math.floor(x[node] / LABEL_CELL), Math.floor(y[node] / LABEL_CELL))));
    // A router that is named after its one host would say the same twice.
    const repeated = new Set(this.nodes.filter((node) => hub[node] >= 0 && network.nodes[hub[node]].name === `${network.nodes[node].name}-router`).map((node) => hub[node]));
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 3, lineJoin: "round", strokeStyle: this.colour("well") });
    const weight = (node) => network.neighbours[repeated.has(hub[node]) ? hub[node] : node].length;
    for (const node of this.nodes.filter((each) => !repeated.has(each)).sort((a, b) => weight(b) - weight(a))) {
      const { name, host } = network.nodes[node];
      const { width } = pen.measureText(name);
      const sides = [x[node] + 11, x[node] - 11 - width];
      for (const left of hub[node] >= 0 && x[node] < x[hub[node]] ? sides.reverse() : sides) {
        const cells = [];
        for (let column = Math.floor(left / LABEL_CELL); column * LABEL_CELL < left + width; column++) {
          for (const dy of [-5, 0, 5]) cells.push(cell(column, Math.floor((y[node] + dy) / LABEL_CELL)));
        }
        if (left < 0 || left + width > size[0] || cells.some((each) => taken.has(each))) continue;
        cells.forEach((each) => taken.add(each));
        pen.fillStyle = this.colour(host ? "text" : "muted");
        pen.strokeText(name, left, y[node]);
        pen.fillText(name, left, y[node]);
        break;
      }
    }
  }

  // One path for each: a path of thousands of crossing lines is far slower to fill.
  stroke(colour, lineWidth, segments) {
    const { pen } = this;
    Object.assign(pen, { strokeStyle: this.colour(colour), lineWidth });
    for (const [x1, y1, x2, y2] of segments) {
      pen.beginPath();
      pen.moveTo(x1, y1);
      pen.lineTo(x2, y2);
      pen.stroke();
    }
  }

  cross(x, y) {
    this.stroke("failed", 2.5, [[x - 5, y - 5, x + 5, y + 5], [x - 5, y + 5, x + 5, y - 5]]);
  }

  circle(node, radius) {
    this.pen.beginPath();
    this.pen.arc(this.x[node], this.y[node], radius, 0, 2 * Math.PI);
    return this.pen;
  }

  disc(node, radius, colour) {
    Object.assign(this.circle(node, radius), { fillStyle: this.colour(colour) }).fill();
  }

  ring(node, radius, colour, lineWidth) {
    Object.assign(this.circle(node, radius), { strokeStyle: this.colour(colour), lineWidth }).stroke();
  }
}

// About `most` of them, evenly spread, and the same ones in each frame.
const sample = (items, most) => (items.length > most ? items.filter((_, index) => (index * 0.6180339887) % 1 < most / items.length) : items);
