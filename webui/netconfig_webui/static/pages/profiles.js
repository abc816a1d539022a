import { call } from "../api.js";
import { ask, openForm, showProblem } from "../dialogs.js";
import { button, byId, element, empty, figures, pill, show, toast } from "../dom.js";
import { delivery, withPercentages } from "../format.js";
import { keepFresh } from "../freshness.js";
import { newLink } from "../link-form.js";
import { sliver } from "../session.js";

const MAX_FILE_BYTES = 1024 * 1024;
const ORIGINS = { stored: "Yours", site: "This site's" };
const RANKS = ["stored", "site", "shipped"];

let profiles = [];

const refresh = keepFresh(
  async () => {
    ({ profiles } = await call("GET", "/profiles", { sliver }));
    profiles.sort((one, other) => RANKS.indexOf(one.origin) - RANKS.indexOf(other.origin));
    showGallery();
  },
  { repeat: false },
);

function showGallery() {
  const search = byId("search").value.trim().toLowerCase();
  const fitting = profiles.filter((each) => `${each.name} ${each.description}`.toLowerCase().includes(search));
  show(byId("profiles"), fitting.length ? fitting.map(card) : empty("No profile fits that search."));
}

function card(profile) {
  const { name, origin, problem } = profile;
  const showLinks = (link) => location.assign(`${document.querySelector("nav a[data-of-sliver]").href}#${link.id}`);
  const remove = () => {
    ask({ title: `Delete ${name}?`, text: "Links that were set from it stay as they are.", confirm: "Delete" }, async () => {
      await call("DELETE", `/profiles/${encodeURIComponent(name)}`, { sliver });
      refresh();
    });
  };
  const options = Object.entries(profile.pipes).map(([side, words]) => `${side.toUpperCase()} ${withPercentages(words)}`);
  const actions = [
    origin === "stored" && button(".quiet.danger.changes", "Delete", remove, { "aria-label": `Delete ${name}` }),
    !problem && button(".changes", "Use", () => newLink(showLinks, name), { "aria-label": `Use ${name}` }),
  ];
  return element(
    "article.card",
    { "data-key": name },
    element("div.heading", element("div.title", element("h2", name), ORIGINS[origin] && pill("good", ORIGINS[origin])), element("div.actions", actions)),
    problem ? element("p.notice.bad", problem) : element("p.muted", profile.description || "No description."),
    !problem && figures(delivery(profile)),
    element("details", element("summary", "Options and source"), element("pre", options.join("\n")), element("p.muted", profile.source)),
  );
}

// Editors on Windows save UTF-16, with a mark at the start.
async function textOf(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is larger than the limit of 1 MiB.`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8 text: save it as UTF-8.`);
  }
}

const form = byId("upload-form").querySelector("form");
let suggested = "";
const typedName = () => form.elements.name.value.trim();
const isReplacing = () => profiles.some((each) => each.origin === "stored" && each.name === typedName().toLowerCase());
const labelButton = () => (form.querySelector(".primary").textContent = isReplacing() ? "Replace it" : "Store it");

async function store({ commit }) {
  const { file, tables } = form.elements;
  const name = typedName();
  if (!/^[A-Za-z0-9][\w.+-]*$/.test(name)) throw new Error("A name has letters, digits and . _ + -, and starts with a letter or a digit.");
  const meansToReplace = isReplacing();
  const [content, ...texts] = await Promise.all([...file.files, ...tables.files].map(textOf));
  const files = Object.fromEntries([...tables.files].map((table, index) => [table.name, texts[index]]));
  const send = (dry_run) => call("PUT", `/profiles/${encodeURIComponent(name)}`, { sliver, dry_run }, { content, files });
  if (!meansToReplace && (await send(true)).action === "replaced") {
    await refresh();
    throw new Error(`You have stored another ${name} since this page was loaded. Choose another name, or replace it.`);
  }
  commit();
  const change = await send(false);
  toast([`${change.action === "added" ? "Stored" : "Replaced"} ${change.profile.name}`, ...change.notes].join("; "));
  refresh();
}

form.oninput = ({ target }) => {
  const { file, name } = form.elements;
  if (target === file && ["", suggested].includes(name.value)) {
    name.value = suggested = file.files[0]?.name.replace(/\.[^.]*$/, "").replace(/[^\w.+-]+/g, "-") ?? "";
  }
  labelButton();
};
byId("search").oninput = showGallery;
byId("upload").onclick = () => {
  form.reset();
  labelButton();
  openForm(byId("upload-form"), store, (error) => {
    showProblem(form, error);
    labelButton();
  });
};
