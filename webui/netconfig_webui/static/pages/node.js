import { call, keepFresh } from "../api.js";
import { about, ask, button, byId, element, pill, show, table, tile, toast } from "../dom.js";
import { count, perSecond, plural, rate, size } from "../format.js";
import { Pager, sliverLink } from "../lists.js";

const HEALTH = { ok: ["good", "Running"], warning: ["warn", "Needs attention"], down: ["bad", "Down"] };

const pager = new Pager(50, () => refresh());

const refresh = keepFresh(async () => {
  const [node, { slivers, total }] = await Promise.all([call("GET", "/node"), call("GET", "/admin/slivers", pager.query)]);
  showHealth(node);
  const columns = {
    Sliver: (each) => sliverLink(each.name, each.account),
    "Known by": (each) => element("span.muted", `${each.kind} ${each.identity}`),
    Links: (each) => `${count(each.use.links)} of ${count(each.limits.links)}`,
    Traffic: (each) => rate(each.load.throughput_bps),
    Packets: (each) => perSecond(each.load.packets_per_second),
    Held: (each) => size(each.use.buffered_bytes),
    "On disk": (each) => size(each.use.spill_bytes),
    State: sliverState,
    Actions: actions,
  };
  const whenEmpty = pager.query.search ? "No sliver fits that search." : "Nobody has a link or a stored profile on this node yet.";
  show(byId("slivers"), table(slivers, (each) => each.name, columns, whenEmpty));
  pager.show(total);
});

function showHealth({ health, engine, engine_problem, release, kernel, links, use }) {
  const [tone, label] = HEALTH[health];
  const problems = engine ? [...engine.problems, ...engine.admin_problems] : [`Nothing is being emulated: ${engine_problem}`];
  if (engine && !engine.realtime) problems.push("The engine has no real-time priority, so a busy node makes packets late.");
  show(byId("problems"), problems.map((problem) => element(`p.notice.${tone}`, problem)));
  show(
    byId("health"),
    tile("Engine", label, engine ? `on ${plural(engine.interfaces.length, "interface")}, by ${engine.attach}` : "It is being restarted", { tone }),
    tile("Links", count(links), engine ? `${plural(engine.pipes, "pipe")}, ${plural(engine.rules, "rule")}` : ""),
    tile("Packets held", size(use.buffered_bytes), `of ${size(use.memory)}`, { used: use.buffered_bytes / use.memory }),
    tile("Database", size(use.stored_bytes), `of ${size(use.disk)}`, { used: use.stored_bytes / use.disk }),
    tile("Traces", size(use.trace_bytes), `of ${size(use.trace_disk)}`, { used: use.trace_bytes / use.trace_disk }),
    tile("Version", release, `Linux ${kernel}`),
  );
}

function sliverState({ suspended, limits }) {
  if (suspended !== null) return [pill("bad", "Suspended"), suspended && element("span.wrap.muted", suspended)];
  return limits.allowed ? pill("good", "Active") : pill("plain", "Not allowed");
}

function actions({ name: sliver, account, suspended, use }) {
  const name = account ? `${account} (${sliver})` : sliver;
  const change = async (method, what, body, done) => {
    await call(method, `/admin/slivers/${encodeURIComponent(sliver)}/${what}`, {}, body);
    toast(done);
    refresh();
  };
  const suspend = () => {
    const text = "Its traffic stops being emulated, and it can make no links.";
    ask({ title: `Suspend ${name}?`, text, field: "Reason, which it is shown", confirm: "Suspend" }, (reason) => change("PUT", "suspension", { reason }, `Suspended ${name}`));
  };
  const resume = () => change("DELETE", "suspension", undefined, `Resumed ${name}`).catch((error) => toast(error.message));
  const remove = () => {
    const question = { title: `Remove ${plural(use.links, "link")} of ${name}?`, text: "No process is ended. The final reports are kept.", confirm: "Remove" };
    ask(question, () => change("DELETE", "links", undefined, `Removed the links of ${name}`));
  };
  return [
    suspended === null ? button(".quiet.changes", "Suspend", suspend, about(name)) : button(".quiet.changes", "Resume", resume, about(name)),
    use.links > 0 && button(".quiet.danger.changes", "Remove links", remove, about(name)),
  ];
}
