import { call, download } from "../api.js";
import { ask } from "../dialogs.js";
import { about, button, byId, element, pill, show, table, tile } from "../dom.js";
import { count, duration, linkName, moment, size } from "../format.js";
import { fromEngine, keepFresh } from "../freshness.js";
import { LogPager, Pager } from "../lists.js";
import { sliver } from "../session.js";

const QUOTAS = {
  links: ["Links and runs", count],
  selector_entries: ["Ports and addresses", count],
  buffered_bytes: ["Packets held", size],
  spill_bytes: ["Packets on disk", size],
  profiles: ["Stored profiles", count],
  stored_bytes: ["Profiles and tables", size],
  trace_bytes: ["Traces", size],
  trace_memory_bytes: ["Traces in memory", size],
  topologies: ["Topologies", count],
  topology_bytes: ["Topologies in memory", size],
  server_runs: ["Runs with a server", count],
};
const HELD_BY_ENGINE = ["buffered_bytes", "spill_bytes"];
const KINDS = { code: "Unused login link", session: "Session", api: "API token" };

const history = new LogPager(() => refresh());
const reportPager = new Pager(10, () => refresh(), byId("report-pager"));

const refresh = keepFresh(async () => {
  const [{ use, limits }, entries, { reports }, { tokens }] = await Promise.all([
    call("GET", "/quota", { sliver }),
    call("GET", "/history", { sliver, before: history.before, limit: 10 }),
    call("GET", "/reports", { sliver }),
    call("GET", "/tokens", { sliver }),
  ]);
  const quota = ([name, [label, format]]) => {
    const amount = HELD_BY_ENGINE.includes(name) ? fromEngine(format(use[name])) : format(use[name]);
    return tile(label, amount, `of ${format(limits[name])}`, { used: use[name] / limits[name] });
  };
  show(byId("quota"), Object.entries(QUOTAS).map(quota));
  const packets = limits.packets_per_second ? `up to ${count(limits.packets_per_second)}` : "any number of";
  byId("limits").textContent = limits.allowed
    ? `Your links may carry ${packets} packets a second, and last ${duration(limits.max_lifetime)} at a time.`
    : "This node's policy does not let you have links.";
  history.show(byId("history"), entries, {}, "Each change to your links and profiles will be listed here.");
  showReports(reports);
  showTokens(tokens);
});

function showReports(reports) {
  const columns = {
    Ended: (report) => moment(report.ended),
    Link: (report) => element("span.wrap", linkName(report)),
    How: (report) => report.end,
    Fidelity: verdict,
    Report: ({ id }) => button(".quiet", "Download", () => download(`netconfig-report-${id}.json`, `/reports/${id}`, { sliver }), about(`report ${id}`)),
  };
  const page = reports.slice(reportPager.offset, reportPager.offset + reportPager.limit);
  show(byId("reports"), table(page, (report) => report.id, columns, "When a link ends, its options, seeds and counters are kept here for your paper."));
  reportPager.show(reports.length);
}

function verdict({ fidelity, fidelity_reasons, matched }) {
  if (fidelity === "ok") return matched ? pill("good", "ok") : pill("plain", "unused");
  return [pill("warn", fidelity), element("span.wrap.muted", fidelity_reasons.join("; "))];
}

function showTokens(tokens) {
  const revoke = (token) => {
    ask({ title: `Revoke token ${token.id}?`, text: "Whatever uses it is logged out at once.", confirm: "Revoke" }, async () => {
      await call("DELETE", `/tokens/${token.id}`, { sliver });
      refresh();
    });
  };
  const columns = {
    Id: (token) => String(token.id),
    Kind: (token) => KINDS[token.kind] + (token.read_only ? ", read-only" : ""),
    Name: (token) => element("span.wrap", token.name, token.administrator && ` (${token.account ?? "root"}, administrator)`),
    Expires: (token) => moment(token.expires),
    Actions: (token) => button(".quiet.danger.changes", "Revoke", () => revoke(token), about(`token ${token.id}`)),
  };
  show(byId("tokens"), table(tokens, (token) => token.id, columns, "“netconfig login --token” on the node makes an API token."));
}
