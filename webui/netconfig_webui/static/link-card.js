// One link: what it is, how it is doing, and what can be done to it.

import { address, call, sliver } from "./api.js";
import { Charts } from "./charts.js";
import { about, ask, button, element, pill, show, toast } from "./dom.js";
import { expiry, linkName, milliseconds, moment, plural, rate, state } from "./format.js";
import { editLink } from "./link-form.js";

const SIDES = { in: "Down", out: "Up", shared: "Both ways, one pipe" };

export class LinkCard {
  constructor(refresh) {
    this.refresh = refresh;
    this.summary = element("div.stack");
    this.element = element("article.card", this.summary);
  }

  async update(link) {
    const heading = element("div.title", element("h2", linkName(link)), pill(...state(link)), element("span.muted", `ends ${expiry(link)}`));
    show(this.summary, element("div.heading", heading, this.actions(link)), diagram(link), verdict(link));

    const sides = Object.entries(link.pipes).map(([side, { options }]) => `${side} ${options.match(/\btrace \S+/)}`).sort();
    if (this.design !== `${sides} ${link.counted_since}`) {
      this.destroy();
      this.design = `${sides} ${link.counted_since}`;
      this.charts = sides.length ? new Charts(link.pipes) : null;
      if (this.charts) this.element.append(this.charts.element);
    }
    try {
      this.charts?.add(await call("GET", `/links/${link.id}/series`, { sliver, since: this.charts.since }));
    } catch (error) {
      if (error.code !== "link_not_found") throw error;
    }
  }

  destroy() {
    this.charts?.destroy();
    this.charts?.element.remove();
  }

  actions(link) {
    const [name, path] = [linkName(link), `/links/${link.id}`];
    const change = async (method, suffix, body, done) => {
      await call(method, path + suffix, { sliver }, body);
      toast(done);
      this.refresh();
    };
    const extend = () => {
      const days = Math.ceil((link.expires - Date.now() / 1000) / 86400 + 0.5);
      const question = { title: `Extend ${name}`, text: `It ends ${expiry(link)}.`, field: "Time from now", value: `${days}days`, confirm: "Extend" };
      ask(question, async (lifetime) => {
        const body = lifetime ? { lifetime } : {};
        const [preview] = (await call("POST", `${path}/refresh`, { sliver, dry_run: true }, body)).links;
        if (preview.expires < link.expires) throw new Error("That would end it sooner. Give a longer time, or shorten it with Edit.");
        await change("POST", "/refresh", body, `${name} now ends ${expiry(preview)}`);
      });
    };
    const reset = () => {
      const question = { title: `Reset ${name}?`, text: "Its counters, charts and fidelity verdict start again.", confirm: "Reset" };
      ask(question, () => change("POST", "/reset", undefined, `Reset ${name}`));
    };
    const remove = () => {
      const question = { title: `Delete ${name}?`, text: "Its traffic stops being emulated at once. Its final report is kept.", confirm: "Delete" };
      ask(question, () => change("DELETE", "", undefined, `Deleted ${name}`));
    };
    const standing = [
      button(".changes", "Edit", () => editLink(link, this.refresh), about(name)),
      button(".changes", "Extend", extend, about(name)),
      button(".changes", "Reset", reset, about(name)),
    ];
    const report = element("a.button", { href: address(`${path}/report`, { sliver }), download: `netconfig-${link.id}.json` }, "Report");
    const isStanding = link.run === null;
    return element("div.actions", isStanding && standing, report, (isStanding || Boolean(sliver)) && button(".changes.danger", "Delete", remove, about(name)));
  }
}

function diagram(link) {
  const [ports, addresses] = link.selector.split("@");
  const portWords = ports.endsWith("any") ? `${ports.replace("/", ", ")} port` : `port ${ports.replaceAll(",", ", ")}`;
  const ours = { client: link.run === null ? "your programs" : "your command", server: portWords, service: `${portWords}, at either end` };
  const theirs = [addresses?.replaceAll(",", ", ") ?? "any host", ...(link.type === "client" ? [portWords] : [])];
  const sides = link.pipes.shared ? ["shared"] : ["in", "out"];
  return element(
    "div.diagram",
    element("div.end", element("strong", "This node"), element("span", ours[link.type])),
    element("div.pipes", sides.map((side) => pipe(side, link.pipes[side]))),
    element("div.end", element("strong", "Peers"), element("span", theirs.join(", "))),
  );
}

function pipe(side, settings) {
  if (!settings) return element(`div.pipe.absent.${side}`, element("b", SIDES[side]), " not emulated", element("div.arrow"));
  const facts = [rate(settings.mean_rate_bps), milliseconds(settings.delay_ns / 1e6), ...(settings.profile ? [`from ${settings.profile.name}`] : [])];
  return element(`div.pipe.${side}`, element("b", SIDES[side]), ` ${facts.join(" · ")}`, element("div.arrow"), element("code", settings.options), settings.trace && element("div", progress(settings.trace)));
}

function progress({ phase, started, state, position_ns, length_ns, entries }) {
  if (phase === "missing") return "The trace's recording is missing";
  if (phase === "waiting") return `The trace waits for ${started === null ? "the first packet" : moment(started)}`;
  const length = length_ns ? ` of ${Math.round(length_ns / 1e9)} s` : "";
  const place = position_ns === null ? `after ${plural(entries, "action")}` : `at ${Math.floor(position_ns / 1e9)} s${length}`;
  return `The trace ${phase === "ended" ? "has ended" : "is"} ${place}${state === null ? "" : `, in state “${state}”`}`;
}

function verdict(link) {
  const delivered = Object.values(link.pipes).reduce((total, each) => total + each.delivered, 0);
  let words = `The emulator has kept up, over ${plural(delivered, "packet")}. Drops below, if any, are the link's own.`;
  if (link.fidelity === "degraded") words = `Measurements on this link may be off: ${link.fidelity_reasons.join("; ")}.`;
  else if (!Object.keys(link.pipes).length) words = "This link has no pipe, so it exempts its traffic from your wider links.";
  else if (!link.matched) words = "Nothing has matched this link yet. If your program is running, “netconfig doctor” on the node says why.";
  return element(`p.notice.${state(link)[0]}`, words);
}
