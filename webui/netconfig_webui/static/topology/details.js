// The map in words: one node or edge, and the busiest pipes.

import { button, element, figures, pill, table } from "../dom.js";
import { count, percent, perSecond, rate, size, withPercentages } from "../format.js";

const MOST_ROWS = 15;
const MOST_PIPES_OF_A_NODE = 4;

const load = ({ bps, share, rate: most }) => (share === null ? rate(bps) : `${rate(bps)}, ${percent(share)} of ${rate(most)}`);
const optionWords = (options) => withPercentages(options.replace(/\bseed 0$/, "").trim()) || "unlimited";

// Returns a heading, and what goes below it.
export function details(network, { node, edge }) {
  return edge === undefined ? ofNode(network, node) : ofEdge(network, edge);
}

function ofNode(network, node) {
  const { name, host, up, address, address6, machine, position } = network.nodes[node];
  const { radio, geographic } = network;
  const facts = figures({
    Kind: host ? "Host" : "Router",
    ...(radio ? { "In range": count(network.nodes.filter((_, other) => network.hears(node, other)).length) } : { Edges: count(network.edgesAt[node].length) }),
    Address: address,
    IPv6: address6,
    ...(machine && { Machine: machine }),
    ...(position && { [geographic ? "Longitude, latitude" : "Position"]: position.map((value) => Number(value.toFixed(2))).join(", ") }),
  });
  const busy = radio ? [] : network.busy.filter(({ step }) => network.edges[step >> 1].ends.includes(node)).slice(0, MOST_PIPES_OF_A_NODE);
  const traffic = radio ? ofPipe(network, 2 * node, radio.options) : figures(Object.fromEntries(busy.map((pipe) => [network.pipeName(pipe.step), load(pipe)])));
  return [name, [!up && element("p", pill("bad", "Failed")), facts, traffic]];
}

function ofEdge(network, edge) {
  const { ends, pipes, up, one_way } = network.edges[edge];
  const state = !network.carries(edge) && element("p", pill("bad", up ? "A node at its end has failed" : "Failed"));
  const heading = ends.map((end) => network.nodes[end].name).join(one_way ? " to " : " and ");
  return [heading, [state, ...pipes.map((options, back) => ofPipe(network, 2 * edge + back, options))]];
}

function ofPipe(network, step, options) {
  const pipe = network.pipes.get(step);
  const facts = pipe && figures({ Now: load(pipe), Carried: size(pipe.bytes), Drops: count(pipe.drops), Queued: size(pipe.queued) });
  return element("div", element("strong", network.pipeName(step)), element("p", element("code.muted", optionWords(options))), facts ?? element("p.muted", "Not used yet"));
}

// `onChoose` gets the node or edge of a row.
export function busiest(network, onChoose) {
  const columns = {
    Pipe: ({ step }) => button(".quiet", network.pipeName(step), () => onChoose(network.subjectOf(step))),
    Load: ({ share }) => (share === null ? "" : percent(share)),
    Throughput: ({ bps }) => rate(bps),
    Rate: (pipe) => rate(pipe.rate || null),
    Drops: ({ dropsPerSecond }) => perSecond(dropsPerSecond),
    Queued: ({ queued }) => size(queued),
    "Carried in all": ({ bytes }) => size(bytes),
  };
  // Rows are keyed by rank, so the focus stays while the order changes.
  const rows = network.busy.slice(0, MOST_ROWS);
  return table(rows, (pipe) => rows.indexOf(pipe), columns, network.seconds ? "No pipe is carrying traffic now." : "Measuring…");
}
