// The form that creates or changes a link. The backend checks it as one types.

import { call, sliver } from "./api.js";
import { byId, element, figures, openForm, show, toast } from "./dom.js";
import { delivery, linkName } from "./format.js";
import { whenTyped } from "./lists.js";
import { TraceField } from "./trace-field.js";

const OWN_FIELDS = ["bw", "delay", "plr"];
// What the backend has added for a trace, which a newly picked file replaces.
const OF_OLD_TRACE = /(?<!\S)trace table:\S+|(?<=trace table:.* )trace-(side|seed) \S+/g;

const dialog = byId("link-form");
const form = dialog.querySelector("form");
const fields = form.elements;
const traces = Object.fromEntries(["in", "out", "shared"].map((side) => [side, new TraceField(form, side, check)]));
let profiles = [];
let edited = null;
let checks = 0;

export const newLink = (done, profile = "") => open(null, profile, done);
export const editLink = (link, done) => open(link, "", done);

async function open(link, profile, done) {
  try {
    ({ profiles } = await call("GET", "/profiles", { sliver }));
  } catch (error) {
    return toast(error.message);
  }
  edited = link;
  form.reset();
  Object.values(traces).forEach((trace) => trace.clear());
  fields.profile.replaceChildren(new Option("none", ""), ...profiles.filter((each) => !each.problem).map((each) => new Option(each.name)));
  fields.profile.value = profile;
  fields.type.value = link?.type ?? "client";
  fields.selector.value = link?.selector ?? "80,443";
  fields.type.disabled = fields.selector.disabled = Boolean(link);
  fields.lifetime.placeholder = link ? "unchanged" : "e.g. 2hours";
  byId("link-form-title").textContent = link ? `Edit ${linkName(link)}` : "New link";
  dialog.querySelector(".primary").textContent = link ? "Change it in place" : "Create it";
  if (link) fillFrom(link);
  followProfile();
  const submit = async () => {
    const change = await send(false);
    toast(`${change.action === "created" ? "Created" : "Changed"} ${linkName(change.links[0])}`);
    done();
  };
  openForm(dialog, submit, (error) => {
    complain(error);
    byId("preview").scrollIntoView({ block: "nearest" });
  });
  check();
}

function fillFrom(link) {
  fields["is-shared"].checked = Boolean(link.pipes.shared);
  for (const [side, pipe] of Object.entries(link.pipes)) fill(side, chosenOptions(link, pipe));
}

// The default queue is left out, so that it follows a new rate or delay.
function chosenOptions(link, pipe) {
  const mtu = Number(pipe.options.match(/\bmtu (\d+)/)?.[1] ?? 1500);
  const bytes = Math.max(50 * mtu, Math.floor((pipe.mean_rate_bps * Math.max(link.round_trip_ns, 20e6)) / 8e9));
  return pipe.options.replace(`queue ${bytes}B `, "").split(" ");
}

function fill(side, words) {
  for (const name of OWN_FIELDS) {
    if (words.includes(name)) fields[`${side}-${name}`].value = words.splice(words.indexOf(name), 2)[1];
  }
  fields[`${side}-more`].value = words.join(" ");
}

function followProfile() {
  const profile = profiles.find((each) => each.name === fields.profile.value);
  if (profile) fields["is-shared"].checked = "shared" in profile.pipes;
  fields["is-shared"].disabled = Boolean(profile);
  const isShared = fields["is-shared"].checked;
  fields.shared.hidden = !isShared;
  fields.in.hidden = fields.out.hidden = isShared;
}

const sides = () => (fields["is-shared"].checked ? ["shared"] : ["in", "out"]);

// Adds to `files` the text of each trace that the words name.
function linkWords(files) {
  const words = fields.profile.value ? ["profile", `'${fields.profile.value.replaceAll("'", "'\\''")}'`] : [];
  for (const side of sides()) {
    // People write "6 Mbit/s".
    const own = OWN_FIELDS.map((name) => [name, fields[`${side}-${name}`].value.replace(/(?<=\d)\s+(?=[^\d\s])/g, "").trim()]);
    const { name, text, problem } = traces[side];
    if (problem) throw problem;
    const more = fields[`${side}-more`].value;
    const options = [...own.filter(([, value]) => value).flat(), (name ? more.replace(OF_OLD_TRACE, "") : more).trim()].filter(Boolean);
    if (name) {
      // The two directions' files may be namesakes.
      const unique = (files[name] ?? text) === text ? name : `${name}.${side}`;
      files[unique] = text;
      options.push("trace", unique);
    }
    if (options.length) words.push(side.toUpperCase(), ...options);
  }
  return words.join(" ");
}

async function send(dry_run) {
  const files = {};
  const body = { link: linkWords(files), files, lifetime: fields.lifetime.value.trim() || undefined };
  if (!body.link) throw Object.assign(new Error("Pick a profile, or give a direction a rate, a delay, a loss or a trace."), { isHint: true });
  for (const side of dry_run ? [] : sides()) if (traces[side].name) await traces[side].send();
  if (edited) return call("PUT", `/links/${edited.id}`, { sliver, dry_run }, body);
  const selector = fields.selector.value.replace(/\s*([,@])\s*/g, "$1").trim();
  return call("POST", "/links", { sliver, dry_run }, { ...body, type: fields.type.value, selector });
}

function complain(error) {
  show(byId("preview"), element(`p.notice.${error.isHint ? "plain" : "bad"}`, error.message));
}

async function check() {
  const mine = ++checks;
  try {
    const { delivers, command, notes, replaced, links } = await send(true);
    if (mine !== checks) return;
    const remarks = replaced && !edited ? [...notes, `This replaces the settings of your link ${linkName(replaced)}.`] : notes;
    show(byId("preview"), figures(delivery({ ...delivers, pipes: links[0].pipes })), element("pre", command), remarks.map((note) => element("p.notice.warn", note)));
  } catch (error) {
    if (mine === checks) complain(error);
  }
}

// The link's own options would override the profile that is picked.
fields.profile.addEventListener("input", () => {
  if (!edited) return;
  form.querySelectorAll("fieldset input").forEach((input) => (input.value = ""));
  Object.values(traces).forEach((trace) => trace.clear());
  if (!fields.profile.value) fillFrom(edited);
});
form.addEventListener("input", followProfile);
whenTyped(form, check);
