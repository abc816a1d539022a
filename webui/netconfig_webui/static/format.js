// Puts figures and links into words.

const round = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumFractionDigits: 6 });

function scaled(value, base, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(value * 1.0005) / Math.log(base))));
  return `${round(value / base ** power)} ${units[power]}`;
}

export const rate = (bps) => (bps === null ? "unlimited" : scaled(bps, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]));
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
export const microseconds = (us) => scaled(us, 1000, ["µs", "ms", "s"]);
export const milliseconds = (ms) => scaled(ms, 1000, ["ms", "s"]);
export const perSecond = (value) => `${round(value)}/s`;
export const percent = (fraction) => `${round(fraction * 100)} %`;
export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString("sv");

export function duration(seconds) {
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * length) return `${Math.round(seconds / length)} ${unit}`;
  }
  return `${Math.max(0, Math.round(seconds))} s`;
}

export const linkName = (link) => `${link.run === null ? "" : `run ${link.run}: `}${link.type} ${link.selector}`;
export const expiry = (link) => (link.expires === null ? "with its command" : `in ${duration(link.expires - Date.now() / 1000)}`);
export const caller = (entry) => (entry.token ? `token ${entry.token}` : entry.caller_uid === null ? "netconfig" : `uid ${entry.caller_uid}`);

// The tone and the label of a link's state.
export function state(link) {
  if (link.fidelity === "degraded") return ["bad", "Degraded"];
  return link.matched === false ? ["plain", "No traffic yet"] : ["good", "Keeping up"];
}

// What a profile or a dry run promises.
export function delivery({ down_bps, up_bps, round_trip_ns, down_loss, up_loss, pipes, needs_rate }) {
  const loss = down_loss === up_loss ? percent(down_loss) : `${percent(down_loss)} down, ${percent(up_loss)} up`;
  const words = (bps) => (needs_rate ? "yours to set" : rate(bps));
  const rates = "shared" in pipes ? { "Both ways, shared": words(down_bps) } : { Down: words(down_bps), Up: words(up_bps) };
  return { ...rates, "Round trip": milliseconds(round_trip_ns / 1e6), ...((down_loss || up_loss) && { Loss: loss }) };
}
