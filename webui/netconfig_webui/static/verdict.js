// A link's or a topology's verdict, with its reasons.

import { element, pill } from "./dom.js";
import { clock, count, microseconds, moment, plural } from "./format.js";
import { live } from "./freshness.js";

const MOST_EPISODES = 5;
// Any other cause is one for which packets were not emulated.
const CAUSES = {
  engine: "engine down",
  suspended: "suspended",
  late: "late packets",
  real_queue: "the node's own queue",
  overload: "overload",
  quota: "over quota",
  left_run: "a process left the run",
  unresponsive: "not answering",
  restored: "backup restored",
  unbound: "sliver not bound",
  cgroups: "cgroups unknown",
  interface: "interface not covered",
};

export const causeWords = (cause) => CAUSES[cause] ?? `not emulated (${cause.replaceAll("_", " ")})`;

// The tone and the label of a verdict. What still lasts is named before what is over.
export function state({ fidelity, episodes }, hasTraffic) {
  if (fidelity !== "degraded") return hasTraffic ? ["good", "Keeping up"] : ["plain", "No traffic yet"];
  const lasting = episodes.find((episode) => episode.end === null);
  if (lasting) return ["bad", `Degraded: ${causeWords(lasting.cause)}`];
  return ["warn", episodes.length ? `Degraded earlier: ${causeWords(episodes.at(-1).cause)}` : "Degraded"];
}

// For a row of a list.
export function verdictCell(judged, [tone, label]) {
  const reasons = judged.fidelity_reasons.join("; ");
  return live(pill(tone, label), reasons && element("span.wrap.muted", reasons));
}

export function degradedNotice(subject, judged, tone) {
  const { fidelity_reasons, episodes, unemulated } = judged;
  const counts = Object.entries(unemulated).map(([cause, packets]) => `${count(packets)} (${cause.replaceAll("_", " ")})`);
  const earlier = episodes.length - MOST_EPISODES;
  const lines = [
    counts.length > 0 && `Packets that were not emulated: ${counts.join(", ")}`,
    earlier > 0 && `${plural(earlier, "earlier episode")}, in the report`,
    ...episodes.slice(-MOST_EPISODES).map(episodeWords),
  ].filter(Boolean);
  const list = lines.length > 0 && element("ul", lines.map((line) => element("li", line)));
  return element(`div.notice.${tone}`, element("p", `Measurements on this ${subject} may be off: ${fidelity_reasons.join("; ")}.`), list);
}

function episodeWords({ cause, start, end, packets, worst_us }) {
  const details = [causeWords(cause), packets !== null && plural(packets, "packet"), worst_us > 0 && `up to ${microseconds(worst_us)} late`];
  return `${moment(start)} ${end === null ? "until now" : `to ${clock(end)}`}: ${details.filter(Boolean).join(", ")}`;
}
