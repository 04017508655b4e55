// Everything from the service is set as text, never as markup.

const PATIENCE_MS = 10000;

export const part = (id) => document.getElementById(id);
export const write = (id, text) => { if (part(id).textContent !== text) part(id).textContent = text; };
export const number = (value, digits = 4) => String(Number(value.toPrecision(digits)));
export const amount = (value, units, digits) => `${number(value, digits)} ${units}`.trim();
export const when = (time) =>
  time.replace("T00:00:00Z", "").replace("T", " ").replace(/(\.\d+)?Z/, " UTC");

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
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
