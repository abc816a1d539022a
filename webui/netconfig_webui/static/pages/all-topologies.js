import { call } from "../api.js";
import { byId, element, show, table } from "../dom.js";
import { keepFresh } from "../freshness.js";
import { Pager, sliverLink } from "../lists.js";
import { COLUMNS, keyOf } from "../topology/summary.js";

const RANKS = { throughput: "throughput_bps", packets: "packets_per_second" };

const pager = new Pager(50, () => refresh());

const link = ({ sliver, name }) => element("a", { href: `${document.body.dataset.root}topologies?${new URLSearchParams({ sliver, name })}` }, name);

const refresh = keepFresh(async () => {
  const { topologies } = await call("GET", "/topologies");
  const { search, sort, offset, limit } = pager.query;
  const words = search.toLowerCase().split(/\s+/);
  const fitting = topologies.filter(({ name, sliver, account }) => words.every((word) => `${name} ${sliver} ${account ?? ""}`.toLowerCase().includes(word)));
  if (sort) fitting.sort((one, other) => other.load[RANKS[sort]] - one.load[RANKS[sort]]);
  const whenEmpty = search ? "No topology fits that search." : "No topology is up on this node.";
  show(byId("topologies"), table(fitting.slice(offset, offset + limit), keyOf, { Name: link, Sliver: sliverLink, ...COLUMNS }, whenEmpty));
  pager.show(fitting.length);
});
