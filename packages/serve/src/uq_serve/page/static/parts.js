// Everything from the service is set as text, never as markup.

const PATIENCE_MS = 10000;

export const part = (id) => document.getElementById(id);
export const number = (value, digits = 4) => String(Number(value.toPrecision(digits)));
export const amount = (value, units, digits) => `${number(value, digits)} ${units}`.trim();
export const percents = (shares) => shares.map((share) => `${100 * share}%`);
export const when = (time) =>
  time.replace("T00:00:00Z", "").replace("T", " ").replace(/(:00)?(\.\d+)?Z/, " UTC");

export function duration(seconds) {
  const [unit, size] = [["days", 86400], ["h", 3600], ["min", 60]]
    .find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.round(seconds / size)} ${unit}`;
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// The text in pieces, so that no line breaks at the hyphen of a date or of an exponent.
export const whole = (text) => text.split(/(\b\d[\d.e]*(?:-\d+)+)/)
  .map((piece, at) => (at % 2 ? element("span", { className: "whole" }, piece) : piece));

export function write(id, text) {
  if (part(id).textContent !== text) part(id).replaceChildren(...whole(text));
}

// Paths are relative, so that the page also works under a proxy's prefix.
export async function ask(path, parameters = {}, patience = PATIENCE_MS) {
  const token = sessionStorage.getItem("token");
  const reply = await fetch(`${path}?${new URLSearchParams(parameters)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(patience),
  });
  return { status: reply.status, body: await reply.json() };
}
