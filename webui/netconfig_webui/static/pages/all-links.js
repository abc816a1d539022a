import { call, keepFresh } from "../api.js";
import { about, ask, button, byId, element, pill, show, table, toast } from "../dom.js";
import { count, expiry, linkName, milliseconds, rate, state } from "../format.js";
import { Pager, sliverLink } from "../lists.js";

const pager = new Pager(50, () => refresh());

const rateOf = (side) => (link) => {
  const pipe = link.pipes[side] ?? link.pipes.shared;
  return pipe ? rate(pipe.mean_rate_bps) : "–";
};

const refresh = keepFresh(async () => {
  const { links, total } = await call("GET", "/links", pager.query);
  const columns = {
    Sliver: (link) => sliverLink(link.sliver),
    Link: (link) => element("span.wrap", linkName(link)),
    Down: rateOf("in"),
    Up: rateOf("out"),
    "Round trip": (link) => milliseconds(link.round_trip_ns / 1e6),
    Packets: (link) => count(Object.values(link.pipes).reduce((sum, pipe) => sum + pipe.packets, 0)),
    Fidelity: (link) => pill(...state(link)),
    Ends: expiry,
    Actions: (link) => button(".quiet.danger.changes", "Remove", () => remove(link), about(`${linkName(link)} of ${link.sliver}`)),
  };
  const whenEmpty = pager.query.search ? "No link fits that search." : "Nobody has a link on this node.";
  show(byId("links"), table(links, (link) => `${link.sliver} ${link.id}`, columns, whenEmpty));
  pager.show(total);
});

function remove(link) {
  const name = `${linkName(link)} of ${link.sliver}`;
  ask({ title: `Remove ${name}?`, text: "No process is ended. The final report is kept.", confirm: "Remove" }, async () => {
    await call("DELETE", `/links/${link.id}`, { sliver: link.sliver });
    toast(`Removed ${name}`);
    refresh();
  });
}
