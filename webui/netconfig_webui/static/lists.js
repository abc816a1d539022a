// Paging and searching.

import { button, byId, element, show, table } from "./dom.js";
import { actor, count, moment, sliverName, withPercentages } from "./format.js";

const TYPING_MS = 200;

export function whenTyped(target, act) {
  let timer;
  target.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(act, TYPING_MS);
  });
}

// The pages show probabilities as percentages, and the node stores them as fractions.
export const searchWords = () => byId("search")?.value.trim().replace(/(\d*\.?\d+) ?%/g, (_, figure) => (figure / 100).toFixed(9).replace(/\.?0+$/, ""));

function showPager(place, text, [back, onBack], [on, onOn]) {
  const step = (label, act) => button("", label, act ?? (() => {}), { disabled: !act });
  show(place, (onBack || onOn) && element("div.pager", element("span.muted", text), step(back, onBack), step(on, onOn)));
}

// Pages by position. `refresh` is called when the page, the search or the order changes.
export class Pager {
  offset = 0;

  constructor(limit, refresh, place = byId("pager")) {
    Object.assign(this, { limit, refresh, place });
    if (byId("search")) whenTyped(byId("search"), () => this.go(0));
    byId("sort")?.addEventListener("input", () => this.go(0));
  }

  get query() {
    return { offset: this.offset, limit: this.limit, search: searchWords(), sort: byId("sort")?.value };
  }

  go(offset) {
    this.offset = offset;
    this.refresh();
  }

  show(total) {
    const { offset, limit } = this;
    // The last of this page's items may have gone.
    if (offset && offset >= total) return this.go(Math.max(0, Math.ceil(total / limit) - 1) * limit);
    const text = `${count(offset + 1)} to ${count(Math.min(total, offset + limit))} of ${count(total)}`;
    const back = offset > 0 ? () => this.go(offset - limit) : null;
    showPager(this.place, text, ["Previous", back], ["Next", offset + limit < total ? () => this.go(offset + limit) : null]);
  }
}

// Pages through the audit log, which grows at the front.
export class LogPager {
  starts = [];

  constructor(refresh) {
    this.refresh = refresh;
  }

  go(starts) {
    this.starts = starts;
    this.refresh();
  }

  get before() {
    return this.starts.at(-1);
  }

  show(place, { entries, next }, more, whenEmpty) {
    const columns = {
      Time: (entry) => moment(entry.time),
      ...more,
      Action: (entry) => entry.action,
      By: actor,
      What: (entry) => element("span.wrap", entry.link, " ", element("code.muted", withPercentages(entry.settings))),
    };
    show(place, table(entries, (entry) => entry.id, columns, whenEmpty));
    const newer = this.starts.length ? () => this.go(this.starts.slice(0, -1)) : null;
    showPager(byId("pager"), "", ["Newer", newer], ["Older", next ? () => this.go([...this.starts, next]) : null]);
  }
}

// Leads an administrator to the pages of whoever has this thing.
export function sliverLink(owned) {
  return element("a", { href: `${document.body.dataset.root}?${new URLSearchParams({ sliver: owned.sliver })}` }, sliverName(owned));
}
