// Forms that make a change: they show that they are busy, can be cancelled, and tell of a conflict.

import { call } from "./api.js";
import { byId, element, table, toast } from "./dom.js";
import { expiry } from "./format.js";
import { sliver } from "./session.js";

const DAY_SECONDS = 86400;

// Locks a form until `act` has ended, so that what is on the screen is what is sent. Only Cancel stays in use.
export async function whileBusy(form, act) {
  const focused = document.activeElement;
  const controls = [...form.elements].filter((control) => !control.disabled && !("close" in control.dataset));
  const button = controls.find((control) => control.type === "submit");
  const label = button.textContent;
  controls.forEach((control) => (control.disabled = true));
  form.ariaBusy = "true";
  button.textContent = "Working…";
  try {
    return await act();
  } finally {
    controls.forEach((control) => (control.disabled = false));
    form.ariaBusy = null;
    button.textContent = label;
    if (controls.includes(focused)) focused.focus();
  }
}

// Shows an error in a form's notice, with what has changed if it is a conflict. Without one, it clears the notice.
export function showProblem(form, error = null) {
  const notice = form.querySelector(":scope > .notice");
  const columns = { What: ([label]) => label, "You saw": ([, was]) => element("code.wrap", was), "It is now": ([, , now]) => element("code.wrap", now) };
  const changes = error?.changes?.length ? [table(error.changes, ([label]) => label, columns)] : [];
  notice.replaceChildren(...(error ? [element("p", error.message), ...changes] : []));
  notice.hidden = !error;
  if (error) notice.scrollIntoView({ block: "nearest" });
}

// `was` and `now` map labels to texts.
export function conflict(message, was, now) {
  const labels = Object.keys({ ...was, ...now }).filter((label) => was[label] !== now[label]);
  return Object.assign(new Error(message), { changes: labels.map((label) => [label, was[label] ?? "–", now[label] ?? "–"]) });
}

// Opens a dialog whose form stays up, with the reason, until `act` succeeds.
//
// `act` gets a `signal` that Cancel aborts, and calls `commit` just before it sends the change. Since that cannot be
// taken back, Cancel is then out of use.
export function openForm(dialog, act, complain = (error) => showProblem(dialog.querySelector("form"), error)) {
  const form = dialog.querySelector("form");
  const cancelButton = dialog.querySelector("[data-close]");
  const cancelling = new AbortController();
  const { signal } = cancelling;
  const allowCancel = (isAllowed) => {
    cancelButton.disabled = !isAllowed;
    dialog.setAttribute("closedby", isAllowed ? "closerequest" : "none");
  };
  const commit = () => {
    signal.throwIfAborted();
    allowCancel(false);
  };
  cancelButton.onclick = dialog.oncancel = (event) => {
    // A file picker that is dismissed sends this event too.
    if (event.target !== event.currentTarget) return;
    if (cancelButton.disabled) return event.preventDefault();
    cancelling.abort();
    dialog.close();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    showProblem(form);
    // A cancelled save frees the form at once, for whatever it is opened for next.
    const cancelled = new Promise((resolve, reject) => signal.addEventListener("abort", reject));
    try {
      await whileBusy(form, () => Promise.race([act({ signal, commit }), cancelled]));
      dialog.close();
    } catch (error) {
      if (!signal.aborted) dialog.open ? complain(error) : toast(error.message);
    }
    allowCancel(true);
  };
  showProblem(form);
  dialog.showModal();
}

// Asks before `act`, which gets the answer to `field` if there is one.
export function ask({ title, text, confirm, field, value = "" }, act) {
  // A question that had to wait for the server must not take the place of a later one.
  if (document.querySelector("dialog[open]")) return;
  const dialog = byId("question");
  const answer = dialog.querySelector("input");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  byId("question-field").hidden = !field;
  byId("question-field").firstChild.textContent = field ?? "";
  answer.value = value;
  dialog.querySelector(".primary").textContent = confirm;
  openForm(dialog, ({ commit }) => {
    commit();
    return act(answer.value.trim());
  });
}

// Like `ask`, for a change that must find its subject as the user saw it. `act` gets the revision, and then the answer.
//
// A subject has `seen`, which is the thing with its revision; `read`, which fetches it anew; and `facts`, its words.
export function askAbout(subject, question, act) {
  let { revision } = subject.seen;
  let conflicts = 0;
  ask(question, async (answer) => {
    try {
      await act(revision, answer);
    } catch (error) {
      if (error.code !== "conflict") throw error;
      const was = subject.facts(subject.seen);
      subject.seen = await subject.read();
      // What a script changes many times a second would never be found as it was seen. Its first part names the thing alone.
      const keepsChanging = ++conflicts > 1;
      revision = keepsChanging ? subject.seen.revision.split(".")[0] : subject.seen.revision;
      const advice = keepsChanging ? "whatever its settings are by then" : "as it is now";
      const message = `It has changed since you looked, so nothing was done. Press ${question.confirm} again to go on with it ${advice}.`;
      throw conflict(message, was, subject.facts(subject.seen));
    }
  });
}

// Asks how long to extend a link or a topology. `send` takes a query, a body and a revision, and gives the thing.
export async function askToExtend(name, subject, send, done) {
  let longest;
  try {
    longest = (await call("GET", "/quota", { sliver })).limits.max_lifetime;
  } catch (error) {
    return toast(error.message);
  }
  const days = Math.ceil((subject.seen.expires - Date.now() / 1000) / DAY_SECONDS + 0.5);
  const text = `It ends ${expiry(subject.seen)}. This node allows ${lifetimeText(longest)} from now.`;
  const value = lifetimeText(Math.min(days * DAY_SECONDS, longest));
  askAbout(subject, { title: `Extend ${name}`, text, field: "Time from now", value, confirm: "Extend" }, async (revision, lifetime) => {
    const body = lifetime ? { lifetime } : {};
    const preview = await send({ dry_run: true }, body, revision);
    if (preview.expires < subject.seen.expires) throw new Error("That would end it sooner. Give a longer time.");
    toast(`${name} now ends ${expiry(await send({}, body, revision))}`);
    done();
  });
}

// The exact length, as a lifetime is typed.
function lifetimeText(seconds) {
  const [unit, length] = [["days", DAY_SECONDS], ["h", 3600], ["min", 60], ["s", 1]].find(([, each]) => seconds % each === 0);
  return seconds === DAY_SECONDS ? "1day" : `${seconds / length}${unit}`;
}
