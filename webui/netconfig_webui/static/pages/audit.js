import { call, download } from "../api.js";
import { byId, empty, show } from "../dom.js";
import { keepFresh } from "../freshness.js";
import { LogPager, searchWords, sliverLink, whenTyped } from "../lists.js";

// What half-typed filters are refused with. They are no outage.
const BAD_FILTER = ["unknown_sliver", "bad_request"];

const form = byId("filters");
const pager = new LogPager(() => refresh());

function filters() {
  const { sliver, actor, link, since, until } = form.elements;
  const seconds = (field, added) => (field.value ? Math.max(0, new Date(field.value) / 1000 + added) : "");
  const texts = Object.entries({ sliver, actor, link }).map(([name, field]) => [name, field.value.trim()]);
  // The last minute is meant whole.
  return { ...Object.fromEntries(texts), search: searchWords(), since: seconds(since, 0), until: seconds(until, 60) };
}

// A search reads the whole log, so it is not repeated unasked.
const refresh = keepFresh(
  async () => {
    const wanted = filters();
    const whenEmpty = Object.values(wanted).some(Boolean) ? "No entry fits these filters." : "Nothing has been changed yet.";
    try {
      const page = await call("GET", "/admin/audit", { ...wanted, before: pager.before, limit: 50 });
      pager.show(byId("entries"), page, { Sliver: sliverLink }, whenEmpty);
    } catch (error) {
      if (!BAD_FILTER.includes(error.code)) throw error;
      show(byId("entries"), empty(error.message));
      show(byId("pager"));
    }
  },
  { repeat: false },
);

for (const target of [form, byId("search")]) whenTyped(target, () => pager.go([]));
byId("reload").onclick = refresh;
byId("export").onclick = () => download("netconfig-audit.csv", "/admin/audit.csv", filters());
