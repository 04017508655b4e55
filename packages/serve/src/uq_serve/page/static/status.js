// The conditions, the cards and the sensors.

import { amount, duration, element, number, part, when, whole, write } from "./parts.js";

const OF_COVERAGE = new Set(["low coverage", "coverage in doubt"]); // of `ConditionName`
const LEVELS = ["alarm", "warning", "note", "ok"];
const RECENT_TRUTHS = 100;
const FEW_SENSORS = 4;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

const notice = (level, title, text) =>
  element("li", { className: `box ${level}` }, element("strong", {}, title), " ", ...whole(text));

// Green must not be read as "the sensors are right", so it says how far they can check each other.
function well(sensors) {
  const sizes = sensors.filter(({ unnoticed }) => unnoticed !== null)
    .map(({ name, unnoticed, units }) => `${amount(unnoticed, units, 2)} in ${name}`);
  let caveat = "";
  if (sensors.length && sensors.length <= FEW_SENSORS) {
    caveat = sizes.length
      ? ` But ${sensors.length} sensors can check each other only roughly. An error of under ${sizes.join(", or ")} can go `
        + "unnoticed, and a larger one for 20 steps or more. The band does not allow for such errors."
      : " But no sensor can be checked against the others.";
  }
  return { title: "ok", level: "ok", advice: `No check has found a fault, so the band can be used.${caveat}` };
}

function showSensors(sensors) {
  const reads = ({ reading, units }) => (reading === null ? "" : amount(reading, units, 5));
  const isAside = (sensor) => sensor.set_aside;
  const implied = ({ expected, units }) =>
    (expected === null ? "" : `, where the others imply ${amount(expected, units, 5)}`);
  const dated = ({ last_read: time }) => (time ? ` on ${when(time)}` : "");
  part("sensors-title").hidden = !sensors.length;
  const gravestFirst = [...sensors].sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
  part("sensors").replaceChildren(...gravestFirst.map((sensor) => element(
    "li", { className: `box ${sensor.level}` },
    element("strong", {}, `${sensor.name}: ${sensor.state}`),
    element("p", {}, ...whole(reads(sensor) + dated(sensor))),
    element("p", { className: "small" }, ...whole(isAside(sensor) ? "" : sensor.detail)),
  )));
  part("attention").replaceChildren(...sensors.filter(isAside).map((sensor) => notice(
    sensor.level, `${sensor.name}: ${sensor.state}.`,
    `It reads ${reads(sensor)}${implied(sensor)}. ${sensor.detail}`,
  )));
}

function describeLink({ role, address, connected, messages, age_seconds: age, rejected, last_rejected: last }) {
  const counts = Object.entries(rejected).filter(([, count]) => count).map(([why, count]) => `${count} ${why}`);
  const traffic = messages ? `Messages: ${messages}, the last ${duration(age)} ago.` : "No messages yet.";
  const leftOut = counts.length ? ` Left out: ${counts.join(", ")}. The last: ${last}` : "";
  return `The ${role}, ${address}, is ${connected ? "" : "not "}connected. ${traffic}${leftOut}`;
}

function showCoverage({ drift, conditions, channels, tested_coverage: tested, whole_fields: fields }, channel) {
  const inTest = tested[channel] === null ? "not tested" : `${percent(tested[channel])} in the test`;
  const target = `The promised rate is ${percent(drift.target)}.`;
  const name = fields ? channels.map((own) => own.name).join(", ") : channels[channel].name;
  write("coverage-title", fields ? `Share of ${fields}` : "Truths inside the band");
  if (drift.recent_coverage === null) {
    write("coverage", inTest);
    write("truths", `For ${name}. No later truth has come. ${target}`);
  } else {
    const recent = drift.updates > 1 ? `${Math.min(drift.updates, RECENT_TRUTHS)} truths` : "truth";
    const together = channels.length > 1 ? ", all channels together" : "";
    write("coverage", percent(drift.recent_coverage));
    write("truths", `Of the last ${recent} sent${together}. ${target} For ${name}: ${inTest}.`);
  }
  part("coverage-card").className = `box ${conditions.find(({ name }) => OF_COVERAGE.has(name))?.level ?? ""}`;
}

function showWidth({ drift, latest, channels, widths }, channel) {
  const { name, units } = channels[channel];
  const width = widths[channel] ?? null;
  const [now, next] = [latest ?? drift, drift].map(({ multiplier }) => number(multiplier, 3));
  const changed = now === "1" ? "Truths have not changed it" : `Truths made it ${now} times as wide`;
  write("width-title", `Mean band width of ${name}`);
  write("width", width === null ? "no band" : amount(width, units, 3));
  write("multiplier", drift.updates ? `${changed}${now === next ? "" : `; the next will be ${next} times`}.` : "From limit to limit.");
}

function showVerified({ conditions, verified_windows: windows }) {
  const unlike = conditions.some(({ name }) => name === "unlike the training data");
  write("verified", unlike ? "no" : (windows ? "yes" : "not tested"));
  write("tested", windows
    ? `Each sensor was predicted from the others, ${windows} times.`
    : "It needs 20 windows with no gap, and sensors that predict one another.");
  part("verified-card").classList.toggle("alarm", unlike);
}

// `late` is the seconds since the service gave this state.
export function showStatus(state, channel, late) {
  const [gravest = well(state.sensors), ...others] = state.conditions;
  document.title = `${gravest.title}: ${state.name}`;
  write("name", state.name);
  write("source", state.source);
  part("simulated").hidden = !state.simulated;
  write("status", gravest.title);
  write("reason", gravest.advice);
  part("status-card").className = `box ${gravest.level}`;
  part("others").replaceChildren(...others.map((c) => notice(c.level, `${c.title}:`, c.advice)));

  write("time-title", state.channels[channel].name);
  write("time", state.headings[channel] ?? "nothing yet");
  write("age", state.latest ? `${state.basis} The newest came ${duration(state.age_seconds + late)} ago.`.trim() : "");
  showWidth(state, channel);
  showCoverage(state, channel);
  showVerified(state);

  part("promise").hidden = !state.promise;
  write("sentence", state.promise ?? "");
  write("guarantee", state.guarantee ?? "");
  showSensors(state.sensors);
  part("sensors").classList.toggle("stale", gravest.name === "silent");
  part("links").replaceChildren(...state.links.map((link) => element("li", {}, describeLink(link))));
}
