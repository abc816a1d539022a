import { ABSENT, call } from "../api.js";
import { ask, askAbout, conflict, showProblem, whileBusy } from "../dialogs.js";
import { about, button, byId, element, pill, show, table, toast } from "../dom.js";
import { count, size, withPercentages } from "../format.js";
import { keepFresh, live } from "../freshness.js";
import { Pager } from "../lists.js";

const PATH = "/admin/entries";

const pager = new Pager(50, () => refresh());
const editForm = byId("edit-entry");
let page;
// The entry whose row has fields in it, as it was then.
let edited = null;

const readable = (entry) => ({ ...entry, options: withPercentages(entry.options) });
const facts = (entry) => ({ Options: entry.options || "none" });

async function readEntry(match) {
  const { entries } = await call("GET", PATH, { match });
  if (!entries.length) throw new Error(`The entry ${match} has been deleted.`);
  return readable(entries[0]);
}

const refresh = keepFresh(async () => {
  page = await call("GET", PATH, pager.query);
  page.entries = page.entries.map(readable);
  showState(page);
  showEntries();
  pager.show(page.total);
});

function showState({ enabled, persists, total }) {
  Object.assign(byId("switch"), { textContent: enabled ? "Turn off" : "Turn on", hidden: false });
  show(
    byId("state"),
    !enabled && element("p.notice.warn", "The table is off, so no entry takes a packet."),
    !persists && total > 0 && element("p.notice.plain", "These entries end with the engine. To keep them, run “ipfw enable persist” on the node."),
  );
}

function showEntries() {
  // Drawing would unlock the row that is being saved.
  if (editForm.ariaBusy) return;
  const isEdited = (entry) => entry.match === edited?.match;
  // A refresh patches the fields' attributes, which leaves what has been typed alone.
  const field = (name, label) => element("input", { name, form: editForm.id, value: edited[name], "aria-label": label, maxlength: 4096, spellcheck: "false" });
  const cell = (name, label) => (entry) => (isEdited(entry) ? field(name, label) : element("code.wrap", entry[name]));
  const counted = (words) => (entry) => live(page.entries.includes(entry) ? words(entry.counters) : "–");
  const columns = {
    Match: cell("match", "Its match"),
    Options: cell("options", "Its options"),
    Packets: counted(({ packets }) => count(packets)),
    Bytes: counted(({ bytes }) => size(bytes)),
    Dropped: counted(({ drops }) => count(Object.values(drops).reduce((sum, each) => sum + each, 0))),
    Queued: counted(({ queued_packets }) => count(queued_packets)),
    Overload: counted(({ overload_drops, unemulated }) => overload(overload_drops, unemulated)),
    Actions: (entry) => element("span", { "data-key": String(isEdited(entry)) }, isEdited(entry) ? editActions() : actions(entry)),
  };
  // What is being typed must not vanish because its entry was deleted, or moved to another page.
  const entries = edited && !page.entries.some(isEdited) ? [edited, ...page.entries] : page.entries;
  const whenEmpty = pager.query.search ? "No entry fits that search." : "No entries yet. A forwarded packet takes the most specific one that matches it.";
  keepingFields(() => show(byId("entries"), table(entries, (entry) => entry.match, columns, whenEmpty)));
}

// A row is built anew when others come or go above it.
function keepingFields(redraw) {
  const before = [...editForm.elements].filter((field) => field.name).map((field) => [field, field === document.activeElement]);
  redraw();
  for (const [old, hadFocus] of before) {
    const fresh = editForm.elements[old.name];
    if (!fresh || fresh === old) continue;
    fresh.replaceWith(old);
    if (hadFocus) old.focus();
  }
}

function overload(dropped, unemulated) {
  return dropped || unemulated ? pill("bad", `${count(dropped)} dropped, ${count(unemulated)} let past`) : "–";
}

function actions(entry) {
  const remove = () => {
    const question = { title: `Delete ${entry.match}?`, text: "Its packets go to the next entry that matches them, if any.", confirm: "Delete" };
    askAbout({ seen: entry, facts, read: () => readEntry(entry.match) }, question, async (revision) => {
      await call("DELETE", PATH, { match: entry.match }, undefined, revision);
      done(`Deleted ${entry.match}`);
    });
  };
  return [button(".quiet.changes", "Edit", () => edit(entry), about(entry.match)), button(".quiet.danger.changes", "Delete", remove, about(entry.match))];
}

const editActions = () => [element("button.quiet", { form: editForm.id }, "Save"), button(".quiet", "Cancel", stopEditing, { form: editForm.id })];

function edit(entry) {
  if (editForm.ariaBusy) return;
  stopEditing();
  edited = entry;
  showEntries();
  editForm.elements.options.focus();
}

function stopEditing() {
  edited = null;
  showProblem(editForm);
  showEntries();
}

function done(text) {
  toast(text);
  return refresh();
}

// A refusal is shown in the form, which keeps what was typed. `save` gets the match and the options.
function whenSubmitted(form, save, close) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    const [match, options] = ["match", "options"].map((name) => form.elements[name].value.replace(/\s+/g, " ").trim());
    try {
      const { action } = await whileBusy(form, () => save(match, options));
      showProblem(form);
      close();
      await done(`${action === "added" ? "Added" : "Changed"} ${match}`);
    } catch (error) {
      showProblem(form, error);
    }
  };
}

async function add(match, options) {
  try {
    return await call("POST", PATH, {}, { match, options }, ABSENT);
  } catch (error) {
    if (error.code !== "conflict") throw error;
    const found = await readEntry(match);
    throw new Error(`The entry ${found.match} exists already, with ${found.options || "no options"}. Nothing was changed: use its Edit button.`);
  }
}

async function change(match, options) {
  try {
    return await call("POST", PATH, {}, { match, options, replaces: edited.match }, edited.revision);
  } catch (error) {
    if (error.code !== "conflict") throw error;
    const was = edited;
    edited = await readEntry(was.match);
    if (options === was.options) editForm.elements.options.value = edited.options;
    throw conflict("This entry has changed since you looked, so nothing was saved. Check it, and save again.", facts(was), facts(edited));
  }
}

whenSubmitted(byId("new-entry"), add, () => byId("new-entry").reset());
whenSubmitted(editForm, change, stopEditing);
byId("entries").onkeydown = ({ key }) => void (key === "Escape" && edited && !editForm.ariaBusy && stopEditing());
byId("zero").onclick = () => {
  ask({ title: "Zero the counters?", text: "Those of every entry start again, whatever the search.", confirm: "Zero" }, async () => {
    await call("POST", `${PATH}/zero`);
    done("Zeroed the counters");
  });
};
byId("switch").onclick = () => {
  const enabled = !page.enabled;
  call("PUT", `${PATH}/enabled`, {}, { enabled }).then(() => done(`Turned the table ${enabled ? "on" : "off"}`), (error) => toast(error.message));
};
