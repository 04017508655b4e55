import { amount, ask, element, number, part, when, write } from "./parts.js";
import { showPlace } from "./place.js";

const REFRESH_MS = 2000;
const PLACE_PATIENCE_MS = 90000; // its history may have outages to calibrate
const WELL = { title: "ok", level: "ok", advice: "The readings are sound, and the band can be used." };
const OF_COVERAGE = new Set(["low coverage", "coverage in doubt"]); // of `ConditionName`
const percent = (share) => `${(100 * share).toFixed(1)}%`;

// The choices are kept in the address, so they outlast a reload and can be sent to someone.
const chosen = new URLSearchParams(location.hash.slice(1));
let state = null;
const shown = { maps: "", place: "" }; // the revision and the choices that each was fetched for
const mistakes = { limit: "", place: "" };
let place = null;

const channel = () => (state.channels[chosen.get("channel")] ? Number(chosen.get("channel")) : 0);
const units = () => state.channels[channel()].units;

function limit() {
  const text = chosen.get(`limit${channel()}`)?.trim() ?? "";
  const valid = Math.abs(Number(text)) <= 1e30;
  mistakes.limit = valid ? "" : `The limit '${text}' is not a number such as 0.035.`;
  return text && valid ? Number(text) : null;
}

function duration(seconds) {
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]]
    .find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

const notice = (level, title, text) =>
  element("li", { className: `box ${level}` }, element("strong", {}, title), " ", text);

function showSensors(sensors) {
  const reads = ({ reading, units }) => (reading === null ? "" : amount(reading, units, 5));
  const isAside = (sensor) => sensor.set_aside;
  const implied = ({ expected, units }) =>
    (expected === null ? "" : `, where the others imply ${amount(expected, units, 5)}`);
  part("sensors-title").hidden = !sensors.length;
  part("sensors").replaceChildren(...sensors.map((sensor) => element(
    "li", { className: `box ${sensor.level}` },
    element("strong", {}, `${sensor.name}: ${sensor.state}`),
    element("p", {}, reads(sensor)),
    element("p", { className: "small" }, isAside(sensor) ? "" : sensor.detail),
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

function showState() {
  const { drift, latest: about, conditions } = state;
  const [gravest = WELL, ...others] = conditions;
  document.title = `${gravest.title}: ${state.name}`;
  write("name", state.name);
  write("source", state.source);
  part("simulated").hidden = !state.simulated;
  write("status", gravest.title);
  write("reason", gravest.advice);
  part("status-card").className = `box ${gravest.level}`;
  part("others").replaceChildren(...others.map((c) => notice(c.level, `${c.title}:`, c.advice)));

  const time = about?.windows[0].time;
  write("time", about ? (time ? when(time) : "last request") : "none");
  write("age", about ? `The last new reading came ${duration(state.age_seconds)} ago.` : "");
  write("coverage", drift.recent_coverage === null ? "no truth yet" : percent(drift.recent_coverage));
  const counted = drift.updates ? `Last ${Math.min(drift.updates, 100)} of ${drift.updates} truths. ` : "";
  write("truths", `${counted}Target ${percent(drift.target)}.`);
  part("coverage-card").className = `box ${conditions.find(({ name }) => OF_COVERAGE.has(name))?.level ?? ""}`;
  const width = state.widths[channel()] ?? null;
  write("width", width === null ? "no band" : amount(width, units(), 3));
  const [now, next] = [about ?? drift, drift].map(({ multiplier }) => number(multiplier, 3));
  write("multiplier", `${now} times the calibrated width${now === next ? "" : `; ${next} after the last truth`}.`);
  const unlike = conditions.some(({ name }) => name === "unlike the training data");
  write("verified", state.verified_windows ? (unlike ? "no" : "yes") : "not tested");
  write("tested", state.verified_windows
    ? `Over ${state.verified_windows} windows.` : "It needs 20 whole windows, and sensors that predict one another.");
  part("verified-card").classList.toggle("alarm", unlike);

  write("guarantee", state.guarantee ?? "");
  write("limit-label", units() ? `Limit (${units()})` : "Limit");
  part("at").placeholder = state.axes.map(({ name }) => name).join(", ");
  if (!part("channel").length) {
    part("channel").append(...state.channels.map(({ name }, at) => new Option(name, at)));
    part("choice").hidden = state.channels.length < 2;
    fillChoices();
  }
  showSensors(state.sensors);
  part("links").replaceChildren(...state.links.map((link) => element("li", {}, describeLink(link))));
  part("sensors").classList.toggle("stale", gravest.name === "silent");
}

function fillChoices() {
  part("channel").value = channel();
  part("limit").value = chosen.get(`limit${channel()}`) ?? "";
  part("at").value = chosen.get("at") ?? "";
}

function drawPlace() {
  showPlace(place, limit());
  write("mistake", Object.values(mistakes).join(" ").trim());
  part("mistake").hidden = !part("mistake").textContent;
}

// Fetch one part, unless it is up to date or on its way. Until it comes, the old one is greyed.
async function update(name, parameters, show, patience) {
  const key = JSON.stringify([state.revision, parameters]);
  if (shown[name] === key) return;
  shown[name] = key;
  const greying = setTimeout(() => shown[name] === key && part(name).classList.add("stale"), 1000);
  const reply = await ask(name, parameters, patience).catch(() => ({ status: 503 }));
  clearTimeout(greying);
  if (shown[name] !== key) return;
  const failed = ![200, 409, 422].includes(reply.status);
  part(name).classList.toggle("stale", failed);
  if (failed) shown[name] = "";
  else show(reply);
}

function updatePictures() {
  const against = limit() === null ? {} : { limit: limit() };
  update("maps", { channel: channel(), ...against }, ({ body }) => {
    part("maps").replaceChildren(...(body.pictures ?? []).map(({ title, caption, image }) => element(
      "figure", {},
      element("h2", {}, title),
      element("div", {}, element("img", { src: image, alt: title })),
      element("figcaption", {}, caption),
    )));
    drawPlace();
  });
  if (chosen.get("at")) {
    update("place", { channel: channel(), at: chosen.get("at") }, takePlace, PLACE_PATIENCE_MS);
  } else {
    [place, shown.place, mistakes.place] = [null, "", ""];
  }
  drawPlace();
}

function takePlace({ status, body }) {
  [place, mistakes.place] = status === 200 ? [body, ""] : [null, body.error];
  drawPlace();
}

function choose(values) {
  for (const [name, value] of Object.entries(values)) chosen.set(name, value);
  history.replaceState(null, "", `#${chosen}`);
  fillChoices();
  updatePictures();
}

async function refresh() {
  let trouble = "";
  try {
    const { status, body } = await ask("state");
    part("login").hidden = status !== 401;
    if (status === 401) {
      part("main").hidden = true;
      trouble = sessionStorage.getItem("token") ? "That token is wrong." : "";
    } else if (status === 200) {
      state = body;
      showState();
      updatePictures();
      part("main").hidden = false;
    } else {
      trouble = `This page is out of date. ${body.error}`;
    }
  } catch {
    trouble = "This page is out of date: the service does not answer.";
  }
  write("trouble", trouble);
  part("trouble").hidden = !trouble;
  part("main").classList.toggle("stale", Boolean(trouble));
  if (trouble) document.title = "out of date";
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

part("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", part("token").value.trim());
  part("token").value = "";
  refresh();
});
part("choices").addEventListener("submit", (event) => {
  event.preventDefault();
  choose({ [`limit${channel()}`]: part("limit").value, at: part("at").value.trim() });
});
part("channel").addEventListener("change", () => {
  choose({ channel: part("channel").value });
  refresh();
});
part("maps").addEventListener("click", async ({ target, offsetX, offsetY }) => {
  if (target.tagName !== "IMG") return;
  const spot = { across: offsetX / target.width, down: offsetY / target.height };
  const { status, body } = await ask("place", spot, PLACE_PATIENCE_MS).catch(() => ({}));
  if (status !== 200) return;
  choose({ at: body.coordinates.join(", ") });
  part("place").hidden = false;
  part("place").scrollIntoView({ block: "nearest" });
});
keepRefreshing();
