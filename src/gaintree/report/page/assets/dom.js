// Building elements. Strings always become text nodes, so no name is ever read as markup.

export const byId = (id) => document.getElementById(id);

/** An HTML element. Children may be nested in arrays; those that are empty or false are skipped. */
export function html(tag, attributes, ...children) {
  return setChildren(withAttributes(document.createElement(tag), attributes), children);
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return setChildren(withAttributes(element, attributes), children);
}

export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined) element.setAttribute(name, value);
  }
  return element;
}

/** Replace what an element holds. */
export function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const formatPercent = (fraction) => `${(100 * fraction).toFixed(2)}%`;
export const makeSwatch = (colour) => html("i", { class: "swatch", style: `--colour: ${colour}` });

export function makeBar(fraction, colour = "var(--accent)") {
  return html("i", {
    class: "bar",
    style: `--share: ${formatPercent(fraction)}; --colour: ${colour}`,
  });
}

export function makeTable(headings, rows) {
  const head = html(
    "tr",
    {},
    headings.map((text) => html("th", { scope: "col" }, text)),
  );
  const body = rows.map((row) =>
    html(
      "tr",
      {},
      row.map((cell) => html("td", {}, cell)),
    ),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, body));
}

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const settings = document.documentElement.dataset;
  settings.theme = (settings.theme ?? system) === "dark" ? "light" : "dark";
}
