import { address, call, keepFresh } from "../api.js";
import { byId } from "../dom.js";
import { LogPager, sliverLink, whenTyped } from "../lists.js";

const pager = new LogPager(() => refresh());

// A search reads the whole log, so it is not repeated unasked.
const refresh = keepFresh(
  async () => {
    const search = byId("search").value.trim();
    byId("export").href = address("/admin/audit.csv", { search });
    const page = await call("GET", "/admin/audit", { search, before: pager.before, limit: 50 });
    pager.show(byId("entries"), page, { Sliver: (entry) => sliverLink(entry.sliver) }, search ? "No entry fits that search." : "Nothing has been changed yet.");
  },
  { repeat: false },
);

whenTyped(byId("search"), () => pager.go([]));
