// Draws the truth and the band at the chosen place. traces.py describes the data.
const part = (id) => document.getElementById(id);
const data = JSON.parse(part("traces").textContent);
const maps = document.querySelectorAll(".coverage img");
const floats = data.channels.map(({ values }) =>
  new Float32Array(Uint8Array.from(atob(values), (letter) => letter.charCodeAt(0)).buffer));
const [LEFT, HEIGHT, LABEL_WIDTH] = [70, 370, 125];
const ROWS = { values: [24, 190], errors: [230, 330] }; // the top and the bottom of each panel
let fields = [];
let across = () => 0; // from a field's `x` to the chart's pixels

const channel = () => data.channels[part("channel").selectedIndex];
const nearest = (distances) => distances.indexOf(Math.min(...distances));
const percents = (shares) => shares.map((share) => `${100 * share}%`);

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(part("trace").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// A line must not break within a date.
function write(id, text) {
  const whole = (word) => Object.assign(document.createElement("span"), { className: "whole", textContent: word });
  part(id).replaceChildren(...text.split(/(\S*\w-\d\S*)/).map((piece, at) => (at % 2 ? whole(piece) : piece)));
}

// `error`, `below` and `above` are the truth and the limits, measured from the mean.
function fieldsAt(point) {
  const { worst, moments } = channel();
  const samples = [...data.samples, worst[point]];
  const found = samples.map((sample, at) => {
    const start = 4 * (point * samples.length + at);
    const [error, mean, below, above] = floats[part("channel").selectedIndex].subarray(start, start + 4);
    const [x, when] = moments?.[sample] ?? [mean, `test sample ${sample}`];
    return { sample, error, mean, below, above, x, when, beyond: Math.max(below - error, error - above) };
  }).filter(({ sample, mean }, at) => sample >= 0 && samples.indexOf(sample) === at && !Number.isNaN(mean));
  found.sort((a, b) => a.x - b.x);
  return moments ? found : found.map((field, at) => ({ ...field, x: at * data.stride }));
}

function roundValues(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = power * [1, 2, 5, 10].find((times) => (high - low) / (times * power) < 6);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

function panel(name, label, centre, width) {
  const [top, bottom] = ROWS[name];
  const values = fields.flatMap((f) => [f.error, f.below, f.above].map((v) => centre(f) + v)).filter(Number.isFinite);
  const low = Math.min(...values);
  const high = low + (Math.max(Math.max(...values) - low, 1e-6 * Math.abs(low)) || 1);
  const y = (value) => (bottom - (bottom - top) * (value - low) / (high - low)).toFixed(1);
  const bar = Math.min(16, Math.max(1.3, 0.8 * (across(data.stride) - across(0))));
  const path = (kind, thickness, chosen, piece) => shape("path", {
    class: `${name} ${kind}`,
    "stroke-width": thickness,
    d: fields.filter(chosen).map((f) => piece(across(f.x), (offset) => y(centre(f) + offset), f)).join(""),
  });
  const band = (x, at, f) => `M${x} ${at(f.below)}V${at(f.above)}`;
  const dot = (x, at, f) => `M${x} ${at(f.error)}h0`;
  const size = fields.length > 200 ? 2 : 4;
  return [
    shape("text", { x: 0, y: top - 12 }, label),
    ...roundValues(low, high).flatMap((value) => [
      shape("path", { class: "rule", d: `M${LEFT} ${y(value)}H${width}` }),
      shape("text", { x: LEFT - 4, y: y(value), dy: 4, "text-anchor": "end" }, value),
    ]),
    path("untested", bar, (f) => Number.isNaN(f.error), band),
    path("band", bar, (f) => !Number.isNaN(f.error), band),
    path("mean", 1.5, () => true, (x, at) => `M${x - bar / 2} ${at(0)}h${bar}`),
    path("inside", size, (f) => f.beyond <= 0, dot),
    path("missed", size + 2, (f) => f.beyond > 0, dot),
  ];
}

// Dates are written under fields that have room for them, and the last field always has one.
function timeAxis(width) {
  const y = ROWS.errors[1] + 22;
  if (!channel().moments) {
    const words = "test fields, from the lowest prediction up";
    return [shape("text", { x: (LEFT + width) / 2, y, "text-anchor": "middle" }, words)];
  }
  const marked = [fields[0]];
  for (const field of fields.slice(1)) {
    const room = Math.min(field.x - marked.at(-1).x, fields.at(-1).x - field.x);
    if (across(room) - across(0) > 1.4 * LABEL_WIDTH || field === fields.at(-1)) marked.push(field);
  }
  return marked.flatMap(({ x, when }, at) => {
    const anchor = at === 0 ? "start" : at === marked.length - 1 ? "end" : "middle";
    return [
      shape("path", { class: "tick", d: `M${across(x)} ${y - 18}v6` }),
      shape("text", { x: across(x), y, "text-anchor": anchor }, when),
    ];
  });
}

// With enough decimals to tell the field's two limits apart.
function amount(value, { below, above }) {
  const decimals = Math.min(100, Math.max(0, 2 - Math.floor(Math.log10(above - below))));
  return `${Number(Number(value.toPrecision(7)).toFixed(decimals))} ${channel().units}`.trim();
}

const missedBy = ({ beyond }) => `${Number(beyond.toPrecision(3))} ${channel().units}`.trim();

function read(at) {
  const field = fields[at];
  const [truth, mean, lower, upper] = [field.error, 0, field.below, field.above].map((v) => amount(field.mean + v, field));
  const outcome = field.beyond > 0 ? `missed by ${missedBy(field)}` : "inside the band";
  part("moment").value = at;
  part("cursor").setAttribute("d", `M${across(field.x)} ${ROWS.values[0]}V${ROWS.errors[1]}`);
  const found = Number.isNaN(field.error) ? "No truth is known." : `The truth was ${truth}, ${outcome}.`;
  write("readout", `For ${field.when}: predicted ${mean}, with a band from ${lower} to ${upper}. ${found}`);
}

function describe(point, worst) {
  const covered = channel().covered[point];
  if (covered < 0) return "The truth was constant or unknown here, so the band was not tested.";
  const miss = worst ? ` The worst miss was by ${missedBy(worst)}, for ${worst.when}.` : "";
  return `${(100 * covered).toFixed(1)}% of the truths that counted were inside the band.${miss}`;
}

function draw() {
  const point = part("point").selectedIndex;
  const { title, name, units } = channel();
  fields = fieldsAt(point);
  const worst = fields.findIndex(({ sample }) => sample === channel().worst[point]);
  part("map").firstElementChild.src = maps[part("channel").selectedIndex].src;
  [part("spot").style.left, part("spot").style.top] = percents(data.spots[point]);
  part("spot").hidden = data.hidden.includes(point);
  part("trace-title").textContent = `${title}, at ${data.places[point]}`;
  write("covered", describe(point, fields[worst]));
  part("trace").replaceChildren();
  write("readout", "");
  if (!fields.length) return;
  const width = Math.max(300, part("trace").parentElement.clientWidth);
  const [first, span] = [fields[0].x, fields.at(-1).x - fields[0].x];
  across = (x) => LEFT + 9 + (width - LEFT - 18) * (x - first) / (span || 1);
  const inUnits = (label) => (units ? `${label} (${units})` : label);
  part("trace").setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  part("trace").append(
    shape("path", { id: "cursor" }),
    ...panel("values", inUnits(name), (field) => field.mean, width),
    ...panel("errors", inUnits("the same, less the prediction"), () => 0, width),
    ...timeAxis(width),
  );
  part("moment").max = fields.length - 1;
  read(Math.max(0, worst));
}

const frame = part("frame").style;
[frame.left, frame.top, frame.width, frame.height] = percents(data.frame);
part("frame").addEventListener("click", ({ clientX, clientY }) => {
  const { x, y, width, height } = part("map").getBoundingClientRect();
  const distances = data.spots.map(([right, down], at) =>
    (data.hidden.includes(at) ? Infinity : Math.hypot(x + right * width - clientX, y + down * height - clientY)));
  part("point").selectedIndex = nearest(distances);
  draw();
});
part("trace").addEventListener("pointermove", ({ clientX }) => {
  const x = clientX - part("trace").getBoundingClientRect().x;
  if (fields.length) read(nearest(fields.map((field) => Math.abs(across(field.x) - x))));
});
part("moment").addEventListener("input", () => fields.length && read(part("moment").valueAsNumber));
part("point").append(...data.places.map((place) => new Option(place)));
part("channel").append(...data.channels.map(({ name }) => new Option(name)));
part("point").selectedIndex = data.first;
part("channel").parentElement.hidden = data.channels.length < 2;
part("picker").hidden = false;
for (const id of ["point", "channel"]) part(id).addEventListener("change", draw);
addEventListener("resize", draw);
draw();
