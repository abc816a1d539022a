// The session of this browser. It is kept in localStorage, which only pages of this very host and port can read.

const KEY = "session";
const page = document.body.dataset;
const stored = () => JSON.parse(localStorage.getItem(KEY));

// The session that a login has just taken the place of, if any.
export const replacedSession = page.newSession ? stored() : null;

if (page.newSession) {
  localStorage.setItem(KEY, page.newSession);
  delete page.newSession;
  history.replaceState(null, "", page.path);
}

// A page keeps to the session that it was loaded with, so it never shows one account's data under another's name.
export const session = stored();

// The sliver whose pages an administrator is looking at. A user's token names their own.
export const sliver = session?.administrator ? new URLSearchParams(location.search).get("sliver") || "root" : undefined;

// `notice` is the fragment that makes the login page say why.
export function leaveSession(notice = "") {
  if (stored()?.token === session?.token) localStorage.removeItem(KEY);
  location.replace(stored() ? page.root : `${page.root}login${notice}`);
}

addEventListener("storage", ({ key }) => key === KEY && leaveSession());
// The browser's Back button can bring a page back as it was left.
addEventListener("pageshow", () => stored()?.token !== session?.token && leaveSession());
