import { call } from "../api.js";
import { ask, askAbout } from "../dialogs.js";
import { about, button, byId, element, pill, show, table, tile, toast } from "../dom.js";
import { count, linkName, moment, plural, size } from "../format.js";
import { fromEngine, keepFresh, live, LOAD_COLUMNS } from "../freshness.js";
import { Pager, sliverLink } from "../lists.js";

const HEALTH = { ok: ["good", "Running"], warning: ["warn", "Needs attention"], down: ["bad", "Down"] };

const pager = new Pager(50, () => refresh());

const refresh = keepFresh(async () => {
  const [node, { slivers, total }] = await Promise.all([call("GET", "/node"), call("GET", "/admin/slivers", pager.query)]);
  showHealth(node);
  const columns = {
    Sliver: (each) => sliverLink({ sliver: each.name, account: each.account }),
    "Known by": (each) => element("span.muted", `${each.kind} ${each.identity}`),
    Links: (each) => `${count(each.use.links)} of ${count(each.limits.links)}`,
    Topologies: (each) => count(each.use.topologies),
    ...LOAD_COLUMNS,
    Held: (each) => fromEngine(size(each.use.buffered_bytes)),
    "On disk": (each) => fromEngine(size(each.use.spill_bytes)),
    State: sliverState,
    Actions: actions,
  };
  const whenEmpty = pager.query.search ? "No sliver fits that search." : "Nobody has a link or a stored profile on this node yet.";
  show(byId("slivers"), table(slivers, (each) => each.name, columns, whenEmpty));
  pager.show(total);
});

function showHealth({ health, engine, engine_problem, release, kernel, links, use }) {
  const [tone, label] = HEALTH[health];
  const problems = engine ? [...engine.problems, ...engine.admin_problems] : [`Why the engine is down: ${engine_problem}.`];
  if (engine && !engine.realtime) problems.push("The engine has no real-time priority, so a busy node makes packets late.");
  show(byId("problems"), problems.map((problem) => element(`p.notice.live.${tone}`, problem)));
  show(
    byId("health"),
    tile("Engine", live(label), engine && live(`on ${plural(engine.interfaces.length, "interface")}, by ${engine.attach}`), { tone }),
    tile("Links", count(links), engine ? `${plural(engine.pipes, "pipe")}, ${plural(engine.rules, "rule")}` : ""),
    tile("Packets held", fromEngine(size(use.buffered_bytes)), `of ${size(use.memory)}`, { used: use.buffered_bytes / use.memory }),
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
  const path = `/admin/slivers/${encodeURIComponent(sliver)}`;
  const change = async (method, what, body, done, revision) => {
    await call(method, `${path}/${what}`, {}, body, revision);
    toast(done);
    refresh();
  };
  const suspend = () => {
    const text = "The traffic of its links and runs goes on unemulated. Its topologies lose every packet until it is resumed. It can make no new ones.";
    ask({ title: `Suspend ${name}?`, text, field: "Reason, which it is shown", confirm: "Suspend" }, (reason) => change("PUT", "suspension", { reason }, `Suspended ${name}`));
  };
  const resume = () => change("DELETE", "suspension", undefined, `Resumed ${name}`).catch((error) => toast(error.message));
  // Whatever their settings, only the links that the question has counted may go.
  const read = async () => {
    const { links } = await call("DELETE", `${path}/links`, { dry_run: true });
    return { links, revision: links.map((link) => link.revision.split(".")[0]).join(" ") || "none" };
  };
  const facts = ({ links }) => Object.fromEntries(links.map((link) => [linkName(link), `made ${moment(link.created)}`]));
  const remove = async () => {
    const seen = await read().catch((error) => toast(error.message));
    if (!seen) return;
    const question = { title: `Remove all links of ${name}?`, text: `It has ${count(seen.links.length)} now. No process is ended. The final reports are kept.`, confirm: "Remove" };
    askAbout({ seen, read, facts }, question, (revision) => change("DELETE", "links", undefined, `Removed the links of ${name}`, revision));
  };
  return [
    suspended === null ? button(".quiet.changes", "Suspend", suspend, about(name)) : button(".quiet.changes", "Resume", resume, about(name)),
    use.links > 0 && button(".quiet.danger.changes", "Remove links", remove, about(name)),
  ];
}
