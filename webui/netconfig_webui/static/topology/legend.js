// What the map's colours and shapes mean.

import { element } from "../dom.js";
import { microseconds } from "../format.js";

const MACHINE_COLOURS = ["shared", "good", "pink", "gold", "in", "out", "teal", "grey"];
const MACHINE_STATES = { here: "this one", waiting: "has not joined", lost: "lost" };
const LOADS = { light: "Under 50 % of its rate", heavy: "50 to 90 %", full: "Over 90 %", unlimited: "Traffic, no rate" };

export const loadClass = ({ share }) => (share === null ? "unlimited" : share > 0.9 ? "full" : share >= 0.5 ? "heavy" : "light");
export const machineColour = (rank) => MACHINE_COLOURS[rank % MACHINE_COLOURS.length];

export function legend(network, machines) {
  const key = (classes, text) => element("li", element(`span.swatch.${classes}`), text);
  const machine = ({ name, state, transit_ns }) =>
    key(`dot.tint-${machineColour(network.machines.indexOf(name))}`, `Machine ${name}: ${MACHINE_STATES[state] ?? `${microseconds(transit_ns / 1000)} away`}`);
  return [
    key("dot", "Host"),
    ...(network.radio ? [key("range", `Range, ${network.radio.range} m`), key("line", "In range")] : [key("square", "Router"), key("line", "Idle")]),
    ...Object.entries(LOADS).map(([name, text]) => key(`line.${name}`, text)),
    key("cross", "Failed"),
    ...machines.map(machine),
  ];
}
