// Fills in what every page has around its content, and then starts the page's own script.

import { call, revoke } from "./api.js";
import { byId, element } from "./dom.js";
import { sliverName } from "./format.js";
import { leaveSession, replacedSession, session, sliver } from "./session.js";

const page = document.body.dataset;

function showHeader() {
  const name = session.administrator ? `${session.account ?? "root"}, administrator` : sliverName(session);
  byId("who").textContent = name + (session.read_only ? ", read-only" : "");
  byId("hostname").textContent = session.hostname;
  document.body.toggleAttribute("data-read-only", session.read_only);
  document.body.toggleAttribute("data-administrator", session.administrator);
  // The browser forgets the session even if the server cannot be told.
  byId("log-out").onclick = () => call("DELETE", "/session").catch(() => {}).then(() => leaveSession());
}

// An administrator sees a user's pages as that user would.
function showViewedSliver() {
  for (const link of document.querySelectorAll("a[data-of-sliver]")) link.search = new URLSearchParams({ sliver });
  const label = (name) => (byId("viewed").textContent = `As ${name}:`);
  label(sliver);
  // The page itself tells of a failure.
  call("GET", "/quota", { sliver }).then(({ name, account }) => label(sliverName({ sliver: name, account })), () => {});
}

if (!session) leaveSession();
else {
  if (replacedSession) revoke(replacedSession);
  showHeader();
  if (sliver) showViewedSliver();
  if ("forAdministrators" in page && !session.administrator) {
    const advice = "This page is for administrators. Log in with “sudo netconfig login”.";
    byId("main").replaceChildren(element("p.notice.bad", { role: "alert" }, advice));
  } else await import(page.script);
  byId("main").hidden = false;
}
