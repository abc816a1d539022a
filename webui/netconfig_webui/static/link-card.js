// One link: what it is, how it is doing, and what can be done to it.

import { call, download } from "./api.js";
import { Charts } from "./charts.js";
import { about, button, element, pill, show } from "./dom.js";
import { expiry, linkName, milliseconds, moment, percent, plural, rate, withPercentages } from "./format.js";
import { fromEngine, live } from "./freshness.js";
import { LinkActions } from "./link-actions.js";
import { editLink } from "./link-form.js";
import { sliver } from "./session.js";
import { degradedNotice, state } from "./verdict.js";

const SIDES = { in: "Down", out: "Up", shared: "Both ways, one pipe" };

export class LinkCard {
  constructor(refresh) {
    this.refresh = refresh;
    this.summary = element("div.stack");
    this.element = element("article.card", this.summary);
  }

  async update(link) {
    const heading = element("div.title", element("h2", linkName(link)), live(pill(...state(link, link.matched))), element("span.muted", `ends ${expiry(link)}`));
    show(this.summary, element("div.heading", heading, this.actions(link)), diagram(link, await this.lossesOf(link)), verdict(link));

    const sides = Object.entries(link.pipes).map(([side, { options }]) => `${side} ${options.match(/\btrace \S+/)}`).sort();
    if (this.design !== `${sides} ${link.counted_since}`) {
      this.destroy();
      this.design = `${sides} ${link.counted_since}`;
      this.charts = sides.length ? new Charts(link.pipes) : null;
      if (this.charts) this.element.append(this.charts.element);
    }
    try {
      this.charts?.add(await call("GET", `/links/${link.id}/series`, { sliver, since: this.charts.since }), link.episodes);
    } catch (error) {
      if (error.code !== "link_not_found") throw error;
    }
  }

  destroy() {
    this.charts?.destroy();
    this.charts?.element.remove();
  }

  // Only the engine can say what a pipe's options come to, so without it the loss is left out.
  async lossesOf(link) {
    if (this.settings?.link.revision !== link.revision) this.settings = await call("GET", `/links/${link.id}/settings`, { sliver }).catch(() => null);
    return this.settings?.link.revision === link.revision ? this.settings.pipes : {};
  }

  actions(link) {
    const name = linkName(link);
    const actions = new LinkActions(link, sliver, this.refresh);
    const question = { title: `Delete ${name}?`, text: "Its traffic stops being emulated at once. Its final report is kept.", confirm: "Delete" };
    const standing = [
      button(".changes", "Edit", () => editLink(link, this.refresh), about(name)),
      button(".changes", "Extend", () => actions.extend(), about(name)),
      button(".changes", "Reset", () => actions.reset(), about(name)),
    ];
    const report = button("", "Report", () => download(`netconfig-${link.id}.json`, `/links/${link.id}/report`, { sliver }), about(name));
    const remove = button(".changes.danger", "Delete", () => actions.delete(question, `Deleted ${name}`), about(name));
    const isStanding = link.run === null;
    return element("div.actions", isStanding && standing, report, (isStanding || Boolean(sliver)) && remove);
  }
}

function diagram(link, losses) {
  const [ports, addresses] = link.selector.split("@");
  const portWords = ports.endsWith("any") ? `${ports.replace("/", ", ")} port` : `port ${ports.replaceAll(",", ", ")}`;
  const ours = { client: link.run === null ? "your programs" : "your command", server: portWords, service: `${portWords}, at either end` };
  const theirs = [addresses?.replaceAll(",", ", ") ?? "any host", ...(link.type === "client" ? [portWords] : [])];
  const sides = link.pipes.shared ? ["shared"] : ["in", "out"];
  return element(
    "div.diagram",
    element("div.end", element("strong", "This node"), element("span", ours[link.type])),
    element("div.pipes", sides.map((side) => pipe(side, link.pipes[side], losses[side]?.loss))),
    element("div.end", element("strong", "Peers"), element("span", theirs.join(", "))),
  );
}

function pipe(side, settings, loss) {
  if (!settings) return element(`div.pipe.absent.${side}`, element("b", SIDES[side]), " not emulated", element("div.arrow"));
  const facts = [rate(settings.mean_rate_bps), milliseconds(settings.delay_ns / 1e6), loss && `${percent(loss)} loss`, settings.profile && `from ${settings.profile.name}`];
  const options = element("code", withPercentages(settings.options));
  return element(`div.pipe.${side}`, element("b", SIDES[side]), ` ${facts.filter(Boolean).join(" · ")}`, element("div.arrow"), options, settings.trace && element("div", fromEngine(progress(settings.trace))));
}

function progress({ phase, started, state, position_ns, length_ns, entries }) {
  if (phase === "missing") return "The trace's recording is missing";
  if (phase === "waiting") return `The trace waits for ${started === null ? "the first packet" : moment(started)}`;
  const length = length_ns ? ` of ${Math.round(length_ns / 1e9)} s` : "";
  const place = position_ns === null ? `after ${plural(entries, "action")}` : `at ${Math.floor(position_ns / 1e9)} s${length}`;
  return `The trace ${phase === "ended" ? "has ended" : "is"} ${place}${state === null ? "" : `, in state “${state}”`}`;
}

function verdict(link) {
  const [tone] = state(link, link.matched);
  if (link.fidelity === "degraded") return degradedNotice("link", link, tone);
  const delivered = Object.values(link.pipes).reduce((total, each) => total + each.delivered, 0);
  let words = `The emulator has kept up, over ${plural(delivered, "packet")}. Drops below, if any, are the link's own.`;
  if (!Object.keys(link.pipes).length) words = "This link has no pipe, so it exempts its traffic from your wider links.";
  else if (!link.matched) words = "Nothing has matched this link yet. If your program is running, “netconfig doctor” on the node says why.";
  return element(`p.notice.live.${tone}`, words);
}
