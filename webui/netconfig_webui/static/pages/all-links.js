import { call } from "../api.js";
import { about, button, byId, element, show, table } from "../dom.js";
import { expiry, linkName, milliseconds, rate, sliverName } from "../format.js";
import { keepFresh, LOAD_COLUMNS } from "../freshness.js";
import { LinkActions } from "../link-actions.js";
import { Pager, sliverLink } from "../lists.js";
import { state, verdictCell } from "../verdict.js";

const pager = new Pager(50, () => refresh());

const fullName = (link) => `${linkName(link)} of ${sliverName(link)}`;

const rateOf = (side) => (link) => {
  const pipe = link.pipes[side] ?? link.pipes.shared;
  return pipe ? rate(pipe.mean_rate_bps) : "–";
};

const refresh = keepFresh(async () => {
  const { links, total } = await call("GET", "/links", pager.query);
  const columns = {
    Sliver: sliverLink,
    Link: (link) => element("span.wrap", linkName(link)),
    Down: rateOf("in"),
    Up: rateOf("out"),
    "Round trip": (link) => milliseconds(link.round_trip_ns / 1e6),
    ...LOAD_COLUMNS,
    Fidelity: (link) => verdictCell(link, state(link, link.matched)),
    Ends: expiry,
    Actions: (link) => button(".quiet.danger.changes", "Remove", () => remove(link), about(fullName(link))),
  };
  const whenEmpty = pager.query.search ? "No link fits that search." : "Nobody has a link on this node.";
  show(byId("links"), table(links, (link) => `${link.sliver} ${link.id}`, columns, whenEmpty));
  pager.show(total);
});

function remove(link) {
  const question = { title: `Remove ${fullName(link)}?`, text: "No process is ended. The final report is kept.", confirm: "Remove" };
  new LinkActions(link, link.sliver, refresh).delete(question, `Removed ${fullName(link)}`);
}
