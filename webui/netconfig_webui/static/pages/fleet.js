import { call } from "../api.js";
import { byId, element, pill, show, table, tile } from "../dom.js";
import { count } from "../format.js";
import { keepFresh, live } from "../freshness.js";

const HEALTH = {
  ok: ["good", "Healthy"],
  warning: ["warn", "Needs attention"],
  down: ["bad", "Engine down"],
  dead: ["bad", "Dead"],
  refused: ["warn", "Token refused"],
  checking: ["plain", "Checking"],
};

keepFresh(async () => {
  const { nodes } = await call("GET", "/admin/fleet");
  const healthy = nodes.filter((node) => node.health === "ok").length;
  const releases = [...new Set(nodes.map((node) => node.release).filter(Boolean))].sort();
  const summary = [
    tile("Healthy nodes", live(count(healthy)), `of ${count(nodes.length)}`, { tone: healthy === nodes.length ? "good" : "warn" }),
    tile("Links", live(count(nodes.reduce((sum, node) => sum + node.links, 0))), "on the nodes that answer"),
    tile("Versions", releases.join(", ") || "–", releases.length > 1 ? "The nodes differ" : ""),
  ];
  show(byId("summary"), nodes.length ? summary : []);
  const columns = {
    Node: (node) => element("a", { href: node.url }, node.name),
    Health: (node) => live(pill(...HEALTH[node.health])),
    Version: (node) => node.release ?? "–",
    Kernel: (node) => node.kernel ?? "–",
    Links: (node) => live(node.links === null ? "–" : count(node.links)),
    Problem: (node) => element("span.wrap.muted", node.problem ?? ""),
  };
  show(byId("nodes"), table(nodes, (node) => node.name, columns, "No nodes are configured. List them in a file, and start netconfig-web with --fleet FILE."));
});
