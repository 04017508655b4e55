// The band at one place, and its recent history.

import { amount, element, number, part, percents, when, write } from "./parts.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [66, 328, 38, 150];
const OFF_SCALE = 12; // how far beyond the scale a distant limit is drawn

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

function limitLine(limit, y) {
  const height = Math.max(TOP - OFF_SCALE, Math.min(BOTTOM + OFF_SCALE, y));
  const far = y < TOP - 1 ? ", far above" : (y > BOTTOM + 1 ? ", far below" : "");
  return [
    shape("path", { class: "limit", d: `M${LEFT} ${height}H${RIGHT}` }),
    shape("text", { class: "limit", x: LEFT + 4, y: height - 3 }, `limit ${limit}${far}`),
  ];
}

function chart({ history, channel, units, limit }) {
  const known = history.filter(({ mean }) => mean !== null);
  if (!known.length) return [];
  let [low, high] = [Math.min(...known.map((v) => v.lower)), Math.max(...known.map((v) => v.upper))];
  // A distant limit would squeeze the band to a line.
  if (limit !== null && limit > 3 * low - 2 * high && limit < 3 * high - 2 * low) {
    [low, high] = [Math.min(low, limit), Math.max(high, limit)];
  }
  const y = (value) => BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low || Number.MIN_VALUE);
  const step = (RIGHT - LEFT) / history.length;
  const label = (value) => number(value, digitsFor(low, high));
  const [first, last] = [history[0], history.at(-1)].map((v) => when(v.valid_time ?? v.time).slice(0, 16));
  const floor = BOTTOM + OFF_SCALE + 4;
  return [
    shape("path", { d: `M${LEFT} ${TOP - OFF_SCALE}V${floor}H${RIGHT}`, fill: "none", class: "axis" }),
    shape("text", { x: 0, y: 11 }, units ? `${channel} (${units})` : channel),
    ...[low, high].map((v) => shape("text", { x: LEFT - 4, y: y(v) + 4, "text-anchor": "end" }, label(v))),
    shape("text", { x: LEFT, y: floor + 16 }, history.length > 1 ? first : ""),
    shape("text", { x: RIGHT, y: floor + 16, "text-anchor": "end" }, last),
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
    ...(limit === null ? [] : limitLine(limit, y(limit))),
  ];
}

function decisionInWords({ decision, limit, units, history }) {
  const named = `the limit of ${limit} ${units}`.trim();
  if (decision === "under") return `Under ${named}: the whole band is below it.`;
  if (decision === "over") return `Over ${named}: the whole band is above it.`;
  const why = history.at(-1).within_promise ? "it lies inside the band" : "the band cannot be relied on";
  return decision ? `Undecided against ${named}: ${why}.` : "";
}

export function showPlace(place) {
  document.querySelectorAll(".spot").forEach((spot) => spot.remove());
  part("place").hidden = !place;
  if (!place) return;
  const { units, history } = place;
  const { mean, lower, upper, within_promise: within, valid_time: ahead } = history.at(-1);
  const digits = mean === null ? 0 : digitsFor(lower, upper);
  write("place-name", `At ${place.name}`);
  write("place-heading", place.heading);
  write("place-value", `${place.channel}: ${mean === null ? "no value" : amount(mean, units, digits)}`);
  const span = mean === null ? "" : `${number(lower, digits)} to ${amount(upper, units, digits)}`;
  write("place-interval", span && (within ? `Band: ${span}.` : `Only a guide: ${span}.`));
  write("place-decision", decisionInWords(place));
  part("place-decision").className = place.decision ?? "";
  write("place-note", place.note);
  part("history").replaceChildren(...chart(place));
  const doubted = history.some((value) => value.mean !== null && !value.within_promise);
  const bands = ahead ? "Recent forecasts, by the time that they are for." : "Recent bands.";
  write("history-key", doubted ? `${bands} Orange ones were only a guide.` : bands);
  for (const picture of place.spot ? document.querySelectorAll("#maps div") : []) {
    const spot = picture.appendChild(element("span", { className: "spot" }));
    [spot.style.left, spot.style.top] = percents(place.spot);
  }
}
