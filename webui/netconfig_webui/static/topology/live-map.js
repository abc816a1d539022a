// Keeps one topology's map fresh, and follows what the user points at.

import { call } from "../api.js";
import { byId, show } from "../dom.js";
import { count, duration, plural } from "../format.js";
import { whenTyped } from "../lists.js";
import { sliver } from "../session.js";
import { busiest, details } from "./details.js";
import { legend } from "./legend.js";
import { Network } from "./network.js";
import { LEAST_ORBIT_PIXELS, Picture } from "./picture.js";
import { keyOf, pathOf } from "./summary.js";
import { Viewport } from "./viewport.js";

// A large map that keeps changing may take a fifth of the time to fetch.
const LAYOUT_REST = 4;

export class LiveMap {
  constructor() {
    const canvas = byId("map");
    const onPoint = (point) => {
      const subject = point && this.picture?.subjectAt(point);
      if (subject?.node === this.hovered?.node && subject?.edge === this.hovered?.edge) return;
      this.hovered = subject;
      this.redraw();
    };
    this.view = new Viewport(canvas, { onChange: () => this.redraw(), onPoint, onClick: (point) => this.choose(this.picture?.subjectAt(point)) });
    canvas.onkeydown = (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && (this.view.press(event.key) || this.press(event.key))) event.preventDefault();
    };
    for (const [id, key] of [["zoom-in", "+"], ["zoom-out", "-"], ["fit", "0"]]) byId(id).onclick = () => this.view.press(key);
    whenTyped(byId("find"), () => {
      const text = byId("find").value.trim();
      const node = text && this.network ? this.network.find(text) : -1;
      this.choose(node < 0 ? null : { node }, text && `No node fits “${text}”`);
    });
    addEventListener("theme", () => this.redraw());
  }

  clear() {
    if (byId("live").contains(document.activeElement)) byId("main").focus();
    Object.assign(this, { key: null, network: null, picture: null, chosen: null, hovered: null, anchor: undefined, remark: "", changes: null, restUntil: 0 });
    byId("live").hidden = true;
    byId("find").value = "";
    this.view.reset();
  }

  async update(listed) {
    if (keyOf(listed) !== this.key) this.clear();
    this.key = keyOf(listed);
    const network = this.network ?? new Network();
    let layout;
    if (listed.changes !== this.changes && performance.now() >= this.restUntil) {
      const start = performance.now();
      layout = await call("GET", `${pathOf(listed)}/layout`, { sliver });
      this.restUntil = performance.now() + LAYOUT_REST * (performance.now() - start);
    }
    const topology = await call("GET", pathOf(listed), { sliver });
    // Another may have taken its name meanwhile.
    if (keyOf(topology) !== this.key || topology.end) return this.clear();
    network.before = null;
    if (layout) {
      network.setLayout(layout);
      this.changes = listed.changes;
      this.view.include(network.places, network.radio?.range ?? 0);
    }
    if (!network.nodes) return;
    network.setLoads(topology);
    this.network = network;
    byId("live").hidden = false;
    show(byId("legend"), legend(network, topology.machines));
    const onChoose = (subject) => {
      this.choose(subject);
      byId("map").focus();
    };
    show(byId("busiest"), busiest(network, onChoose));
    this.redraw();
  }

  press(key) {
    const { network, anchor, chosen } = this;
    if (key === "n" || key === "p") {
      const total = network.nodes.length;
      this.choose({ node: (key === "n" ? (anchor ?? -1) + 1 : (anchor ?? 0) + total - 1) % total });
    } else if (key === "e" && network.edgesAt[anchor]?.length) {
      const edges = network.edgesAt[anchor];
      this.choose({ edge: edges[(edges.indexOf(chosen?.edge) + 1) % edges.length] });
    } else if (key === "Escape") this.choose(null);
    else return false;
    return true;
  }

  // `remark` stands in for a subject that was not found.
  choose(subject, remark = "") {
    Object.assign(this, { chosen: subject, hovered: null, remark });
    if (subject) {
      const { x, y, hub, orbit } = this.network.places;
      const ends = this.network.edges[subject.edge]?.ends ?? [subject.node];
      if (!ends.includes(this.anchor)) this.anchor = ends[0];
      const folded = ends.find((end) => hub[end] >= 0 && orbit[hub[end]] * this.view.scale < LEAST_ORBIT_PIXELS);
      const middle = [x, y].map((values) => (values[ends[0]] + values[ends.at(-1)]) / 2);
      const isInView = ends.some((end) => this.picture && !this.picture.beyond[end]);
      if (folded !== undefined || !isInView) this.view.reveal(middle, folded === undefined ? 0 : (4 * LEAST_ORBIT_PIXELS) / orbit[hub[folded]]);
    }
    this.redraw();
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      if (this.network) this.draw();
    });
  }

  draw() {
    const { network } = this;
    const subject = this.hovered ?? this.chosen;
    this.picture = new Picture(network, this.view);
    this.picture.draw();
    if (subject) this.picture.highlight(subject);
    const [heading, facts] = subject ? details(network, subject) : [this.remark, []];
    if (byId("subject").textContent !== heading) byId("subject").textContent = heading;
    show(byId("facts"), facts);
    byId("map-help").hidden = Boolean(subject);
    byId("map-notes").textContent = [...notes(network), ...this.picture.notes].join(" ");
  }
}

function notes({ nodes, edges, places, seconds, cross_traffic, machines }) {
  const failed = [[nodes, "node"], [edges, "edge"]].map(([items, noun]) => [items.filter((each) => !each.up).length, noun]).filter(([total]) => total);
  return [
    failed.length && `Failed: ${failed.map((each) => plural(...each)).join(" and ")}.`,
    seconds && `Loads are over the last ${duration(Math.max(1, seconds))}${machines.length > 1 ? ", on this machine's pipes" : ""}.`,
    cross_traffic.length && "Rates are what cross traffic leaves.",
    !places.isGiven && "Places follow hop counts.",
    places.isGiven && places.guessed && `Placed near neighbours, for want of a position: ${count(places.guessed)}.`,
  ].filter(Boolean);
}
