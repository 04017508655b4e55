// Asking the service, and the reader's choices.

import { ask, duration, element, part, percents, when, whole, write } from "./parts.js";
import { showPlace } from "./place.js";
import { showStatus } from "./status.js";

const REFRESH_MS = 2000;
const PLACE_PATIENCE_MS = 90000; // its history may have outages to calibrate

// The choices are kept in the address, so they outlast a reload and can be sent to someone.
const chosen = () => new URLSearchParams(location.hash.slice(1));
let state = null;
let answered = null; // when that came
const shown = { maps: "", place: "" }; // the revision and the choices that each was fetched for
const mistakes = { limit: "", place: "" };
let place = null;

const channel = () => Math.max(0, state.channels.findIndex((_, at) => `${at}` === chosen().get("channel")));
const typedLimit = () => chosen().get(`limit${channel()}`)?.trim() ?? "";
const secondsLate = () => (Date.now() - answered) / 1000;

function fillChoices() {
  const { name, units } = state.channels[channel()];
  const at = chosen().get("at") ?? "";
  part("channel").replaceChildren(...state.channels.map((own, index) => new Option(own.name, index)));
  part("channel").parentElement.hidden = state.channels.length < 2;
  part("channel").value = channel();
  write("limit-label", `Limit on ${name}${units ? ` (${units})` : ""}`);
  part("limit").value = typedLimit();
  write("at-label", `Place (${state.axes.map((axis) => axis.name).join(", ")})`);
  part("at").value = at;
  part("station").replaceChildren(new Option("choose", ""), ...state.places.map((own) => new Option(own, own)));
  part("station").parentElement.hidden = !state.places.length;
  part("station").value = state.places.includes(at) ? at : "";
}

function drawPlace() {
  showPlace(place);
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
  drawPlace();
}

function takeMaps({ body: { pictures = [], subject, frame } }) {
  part("maps").replaceChildren(...pictures.map(({ title, caption, image }) => {
    // Only the map itself takes clicks, and not its axes or its colour bar.
    const area = element("span", { className: "frame" });
    [area.style.left, area.style.top, area.style.width, area.style.height] = percents(frame);
    return element(
      "figure", {},
      element("h2", {}, title),
      element("p", {}, ...whole(subject)),
      element("div", {}, element("img", { src: image, alt: title }), area),
      element("figcaption", {}, ...whole(caption)),
    );
  }));
}

function takePlace({ status, body }) {
  [place, mistakes.place] = status === 200 ? [body, ""] : [null, body.error];
}

function updatePictures() {
  const [text, at] = [typedLimit(), chosen().get("at")];
  const valid = Math.abs(Number(text)) <= 1e30;
  mistakes.limit = valid ? "" : `The limit '${text}' is not a number such as 0.035.`;
  const wanted = { channel: channel(), ...(text && valid ? { limit: Number(text) } : {}) };
  if (!at) [place, shown.place, mistakes.place] = [null, "", ""];
  drawPlace();
  // The place goes first, since it is quick and is what the reader asked about.
  const found = at && update("place", { ...wanted, at }, takePlace, PLACE_PATIENCE_MS);
  const drawn = update("maps", wanted, takeMaps);
  return found || drawn;
}

function follow() {
  fillChoices();
  showStatus(state, channel(), secondsLate());
  return updatePictures();
}

// What is typed but not yet applied is applied too, so that it is never lost.
function choose(values) {
  const typed = { [`limit${channel()}`]: part("limit").value, at: part("at").value.trim() };
  const all = { ...Object.fromEntries(chosen()), ...typed, ...values };
  history.replaceState(null, "", `#${new URLSearchParams(all)}`);
  return follow();
}

async function chooseAndReveal(values) {
  await choose(values);
  const result = [part("mistake"), part("place")].find((own) => !own.hidden) ?? part("maps").lastChild;
  result?.scrollIntoView({ block: "nearest" });
}

function outOfDate(why) {
  if (!answered) return why;
  const time = when(new Date(answered).toISOString());
  return `This page has been out of date since ${time}, for ${duration(secondsLate())}. ${why}`;
}

async function refresh() {
  const { status, body } = await ask("state").catch(() => ({ body: { error: "The service does not answer." } }));
  let trouble = "";
  if (status === 200) {
    const first = !state;
    [state, answered] = [body, Date.now()];
    if (first) fillChoices();
    updatePictures();
  } else if (status !== 401) {
    trouble = outOfDate(body.error);
  } else if (sessionStorage.getItem("token")) {
    trouble = "That token is wrong.";
  }
  if (state) showStatus(state, channel(), secondsLate());
  write("trouble", trouble);
  part("trouble").hidden = !trouble;
  part("login").hidden = status !== 401;
  part("main").hidden = !state || status === 401;
  part("main").classList.toggle("stale", Boolean(trouble));
  part("status-card").hidden = Boolean(trouble);
  if (trouble) document.title = "out of date";
}

async function keepRefreshing() {
  try {
    await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

part("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", part("token").value.trim());
  part("token").value = "";
  refresh();
});
part("choices").addEventListener("submit", (event) => {
  event.preventDefault();
  chooseAndReveal({});
});
part("channel").addEventListener("change", () => choose({ channel: part("channel").value }));
part("station").addEventListener("change", () => chooseAndReveal({ at: part("station").value }));
part("maps").addEventListener("click", async ({ target, clientX, clientY }) => {
  if (target.className !== "frame") return;
  const { x, y, width, height } = target.parentElement.getBoundingClientRect();
  const spot = { across: (clientX - x) / width, down: (clientY - y) / height };
  const { status, body } = await ask("place", spot, PLACE_PATIENCE_MS).catch(() => ({}));
  if (status === 200) chooseAndReveal({ at: body.coordinates.join(", ") });
});
addEventListener("hashchange", () => state && follow());
keepRefreshing();
