import { call, keepFresh } from "../api.js";
import { byId, element, show, table } from "../dom.js";
import { Pager, sliverLink } from "../lists.js";
import { COLUMNS, keyOf } from "../topology/summary.js";

const pager = new Pager(50, () => refresh());

const refresh = keepFresh(async () => {
  const { topologies } = await call("GET", "/topologies");
  const link = ({ sliver, name }) => element("a", { href: `${document.body.dataset.root}topologies?${new URLSearchParams({ sliver, name })}` }, name);
  const columns = { Name: link, Sliver: (each) => sliverLink(each.sliver), ...COLUMNS };
  show(byId("topologies"), table(topologies.slice(pager.offset, pager.offset + pager.limit), keyOf, columns, "No topology is up on this node."));
  pager.show(topologies.length);
});
