"use strict";
// Everything from the service is set as text, never as markup.

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const part = (id) => document.getElementById(id);
const write = (id, text) => { if (part(id).textContent !== text) part(id).textContent = text; };
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const times = (factor) => `${Number(factor.toPrecision(3))} ×`;

function duration(seconds) {
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]]
    .find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

function sensorState(name, latest) {
  if (!latest) return "unknown";
  if (latest.missing_sensors.includes(name)) return "missing";
  if (latest.faulty_sensors.includes(name)) return "set aside";
  // Where the input as a whole is in doubt, no single sensor has been cleared.
  const explained = latest.faulty_sensors.length > latest.missing_sensors.length;
  return !latest.has_band || (latest.status === "suspect" && !explained) ? "unknown" : "ok";
}

function show(state) {
  const { drift, latest: about } = state;
  const latest = about?.windows[0];
  const status = latest ? latest.status + (latest.has_band ? "" : ", no band") : "waiting";
  document.title = `${status}: ${state.name}`;
  write("name", state.name);
  write("source", state.source);
  part("simulated").hidden = !state.simulated;

  write("status", status);
  write("reason", latest ? latest.reason : "No readings have come yet.");
  part("status-card").className = `box ${latest && !latest.has_band ? "suspect" : status}`;
  const time = latest?.time?.replace("T00:00:00Z", "").replace("T", " ").replace("Z", " UTC");
  write("time", latest ? time ?? "undated" : "none");
  const origin = state.pushed ? "pushed readings" : "a request";
  write("age", latest ? `From ${origin}, ${duration(state.age_seconds)} ago.` : "");

  write("coverage", drift.updates ? percent(drift.recent_coverage) : "no truth yet");
  const counted = drift.updates ? `Last ${Math.min(drift.updates, 100)} of ${drift.updates} truths. ` : "";
  write("truths", `${counted}Target ${percent(drift.target)}.`);
  write("multiplier", `${times((about ?? drift).multiplier)} calibrated`);
  write("next", `The next band: ${times(drift.multiplier)}.`);

  part("maps").hidden = !state.picture;
  if (state.picture && part("maps").src !== state.picture) part("maps").src = state.picture;
  write("guarantee", latest?.has_band ? about.guarantee : "");
  if (!part("channel").length) {
    part("channel").append(...state.channels.map(({ name }, at) => new Option(name, at)));
    part("choice").hidden = state.channels.length < 2;
  }
  part("sensors").replaceChildren(...state.sensors.map((name) => {
    const item = document.createElement("li");
    const condition = sensorState(name, latest);
    item.className = `box ${condition.replace(" ", "-")}`;
    item.textContent = `${name}: ${condition}`;
    return item;
  }));
}

async function refresh() {
  const token = sessionStorage.getItem("token");
  let trouble = "";
  try {
    const reply = await fetch(`state?channel=${part("channel").value || 0}`, {
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    part("login").hidden = reply.status !== 401;
    const body = await reply.json();
    if (reply.status === 401) {
      part("main").hidden = true;
      trouble = token ? "That token is wrong." : "";
    } else if (reply.ok) {
      show(body);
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
part("channel").addEventListener("change", refresh);
keepRefreshing();
