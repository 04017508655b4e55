// Draws the truth and the band at the chosen point. traces.py describes the data.
const part = (id) => document.getElementById(id);
const data = JSON.parse(part("traces").textContent);
const bytes = new DataView(Uint8Array.from(atob(data.values), (c) => c.charCodeAt(0)).buffer);
const [LEFT, TOP, BOTTOM, HEIGHT] = [70, 24, 236, 280];

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(part("trace").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function fieldsAt(channel, point) {
  const start = 4 * (channel * data.places.length + point);
  const fields = Array.from({ length: data.fields }, (_, at) => {
    const codes = [0, 1, 2, 3].map((row) => bytes.getInt16(2 * ((start + row) * data.fields + at), true));
    const [truth, mean, lower, upper] = codes.map((code) =>
      code ? data.low[channel][point] + (Math.abs(code) - 1) * data.step[channel][point] : NaN);
    return { truth, mean, lower, upper, missed: codes[0] < 0, x: data.elapsed?.[at] };
  }).filter(({ mean }) => !Number.isNaN(mean));
  return data.times ? fields : fields.sort((a, b) => a.mean - b.mean).map((f, x) => ({ ...f, x }));
}

function roundValues(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = power * [1, 2, 5, 10].find((times) => (high - low) / (times * power) < 7);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

function chart(fields, label, width) {
  const values = fields.flatMap((f) => [f.truth, f.lower, f.upper]).filter(Number.isFinite);
  const low = Math.min(...values);
  const high = Math.max(...values, low + 1e-6 * Math.abs(low) + 1e-30);
  const x = (at) => (LEFT + 6 + (width - LEFT - 12) * at / (fields.at(-1).x || 1)).toFixed(1);
  const y = (value) => (BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low)).toFixed(1);
  const line = (key, some = fields) => some.map((f) => `${x(f.x)},${y(f[key])}`).join(" ");
  const dots = (missed) => fields.filter((f) => f.missed === missed && Number.isFinite(f.truth))
    .map((f) => `M${x(f.x)} ${y(f.truth)}h0`).join("");
  const ends = data.times ? [data.times[0], data.times.at(-1)] : ["lowest prediction", "highest"];
  const size = fields.length > 200 ? 2 : 4;
  return [
    shape("text", { x: 0, y: 12 }, label),
    ...roundValues(low, high).flatMap((value) => [
      shape("path", { d: `M${LEFT} ${y(value)}H${width}`, stroke: "#e4e4e4" }),
      shape("text", { x: LEFT - 4, y: y(value), dy: 4, "text-anchor": "end" }, value),
    ]),
    ...ends.map((end, last) => shape(
      "text", { x: last ? width : LEFT, y: BOTTOM + 20, "text-anchor": last ? "end" : "start" },
      end.replace(/T(\d\d:\d\d):00$/, " $1"),
    )),
    shape("text", { x: (LEFT + width) / 2, y: HEIGHT - 5, "text-anchor": "middle" }, data.times ? "" : "test fields, in order"),
    shape("polygon", { points: `${line("lower")} ${line("upper", [...fields].reverse())}`, fill: "#b5d6ea", stroke: "#b5d6ea" }),
    shape("polyline", { points: line("mean"), fill: "none", stroke: "#0072b2" }),
    shape("path", { d: dots(false), stroke: "#1b1b1b", "stroke-width": size, "stroke-linecap": "round" }),
    shape("path", { id: "missed", d: dots(true), stroke: "#d7191c", "stroke-width": size + 2, "stroke-linecap": "round" }),
  ];
}

function draw() {
  const [channel, point] = ["channel", "point"].map((id) => part(id).selectedIndex);
  const { name, units } = data.channels[channel];
  const fields = fieldsAt(channel, point);
  const width = Math.max(300, part("trace").parentElement.clientWidth);
  part("trace").setAttribute("viewBox", `0 0 ${width} ${HEIGHT}`);
  part("trace").replaceChildren(...(fields.length ? chart(fields, units ? `${name} (${units})` : name, width) : []));
  const covered = data.covered[channel][point];
  part("covered").textContent = `At ${data.places[point]}, ` + (covered < 0
    ? "the truth was constant or unknown, so the band was not tested."
    : `${(100 * covered).toFixed(1)}% of the truths that counted were inside the band.`);
  spots.forEach((spot, at) => spot.classList.toggle("chosen", at === point));
}

const spots = data.spots.map(([across, down], at) => {
  const spot = part("spots").appendChild(document.createElement("span"));
  Object.assign(spot.style, { left: `${100 * across}%`, top: `${100 * down}%` });
  spot.title = data.places[at];
  return spot;
});
part("spots").prepend(document.querySelector("#overview figure:nth-child(2) img").cloneNode());
part("spots").addEventListener("click", ({ clientX, clientY }) => {
  const distances = spots.map((spot) => spot.getBoundingClientRect())
    .map(({ x, y, width }) => Math.hypot(x + width / 2 - clientX, y + width / 2 - clientY));
  part("point").selectedIndex = distances.indexOf(Math.min(...distances));
  draw();
});
part("point").append(...data.places.map((place) => new Option(place)));
part("channel").append(...data.channels.map(({ name }) => new Option(name)));
part("point").selectedIndex = data.first;
part("channel").parentElement.hidden = data.channels.length < 2;
part("picker").hidden = false;
part("picker").addEventListener("change", draw);
addEventListener("resize", draw);
draw();
