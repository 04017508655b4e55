// The band at one place, and its recent history.

import { amount, element, number, part, when, write } from "./parts.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [72, 355, 22, 148];

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(part("history").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// Enough digits to tell the two limits apart.
function digitsFor(low, high) {
  const ratio = Math.max(Math.abs(low), Math.abs(high)) / (high - low);
  return Math.min(8, Math.max(3, 2 + Math.ceil(Math.log10(ratio) || 0)));
}

function chart(history, units, limit) {
  const known = history.filter(({ mean }) => mean !== null);
  if (!known.length) return [];
  let [low, high] = [Math.min(...known.map((v) => v.lower)), Math.max(...known.map((v) => v.upper))];
  const near = limit !== null && limit > 2 * low - high && limit < 2 * high - low;
  if (near) [low, high] = [Math.min(low, limit), Math.max(high, limit)];
  const y = (value) => BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low || 1);
  const step = (RIGHT - LEFT) / history.length;
  const label = (value) => number(value, digitsFor(low, high));
  const [first, last] = [history[0], history.at(-1)].map(({ time }) => when(time).slice(0, 16));
  return [
    shape("path", { d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}`, fill: "none", class: "axis" }),
    shape("text", { x: 0, y: 11 }, units),
    ...[low, high].map((v) => shape("text", { x: LEFT - 4, y: y(v) + 4, "text-anchor": "end" }, label(v))),
    shape("text", { x: LEFT, y: BOTTOM + 17 }, first),
    shape("text", { x: RIGHT, y: BOTTOM + 17, "text-anchor": "end" }, history.length > 1 ? last : ""),
    ...history.flatMap(({ mean, lower, upper, within_promise: within }, at) => {
      const x = LEFT + (at + 0.5) * step;
      return mean === null ? [] : [
        shape("path", {
          d: `M${x} ${y(lower)}V${y(upper)}`,
          class: within ? "within" : "outside",
          "stroke-width": Math.min(14, 0.8 * step),
        }),
        shape("circle", { cx: x, cy: y(mean), r: 2.5 }),
      ];
    }),
    ...(near ? [shape("path", { d: `M${LEFT} ${y(limit)}H${RIGHT}`, stroke: "#b2182b", "stroke-dasharray": 4 })] : []),
  ];
}

export function showPlace(place, limit) {
  document.querySelectorAll(".spot").forEach((spot) => spot.remove());
  part("place").hidden = !place;
  if (!place) return;
  const { units } = place;
  const { mean, lower, upper, within_promise: within } = place.history.at(-1);
  const digits = mean === null ? 0 : digitsFor(lower, upper);
  write("place-name", `At ${place.name}`);
  write("place-value", mean === null ? "no value" : amount(mean, units, digits));
  const span = mean === null ? "" : `${number(lower, digits)} to ${amount(upper, units, digits)}`;
  write("place-interval", span && (within ? `Interval: ${span}.` : `Only a guide: ${span}.`));
  write("place-note", place.note);
  part("history").replaceChildren(...chart(place.history, units, limit));
  for (const frame of place.spot ? document.querySelectorAll("#maps div") : []) {
    const spot = frame.appendChild(element("span", { className: "spot" }));
    [spot.style.left, spot.style.top] = place.spot.map((share) => `${100 * share}%`);
  }
}
