import { call } from "../api.js";
import { byId, element, show } from "../dom.js";
import { sliverName } from "../format.js";
import { keepFresh } from "../freshness.js";
import { Pager } from "../lists.js";

const pager = new Pager(10, () => refresh());

function block(title, ...listings) {
  const shown = listings.filter((lines) => lines.length).map((lines) => element("pre.listing.live", { tabindex: 0 }, lines.join("\n")));
  return element("section.card", element("h2", title), shown);
}

const refresh = keepFresh(
  async () => {
    const { administrator, dispatch, slivers, total } = await call("GET", "/admin/ruleset", pager.query);
    const common = [block("Your own, as ipfw shows them", administrator.rules, administrator.pipes), block("Dispatch to the slivers", dispatch)];
    show(byId("blocks"), pager.offset ? [] : common, slivers.map((each) => block(`Sliver ${sliverName(each)}`, each.rules, each.pipes)));
    pager.show(total);
  },
  { repeat: false },
);

byId("reload").onclick = refresh;
