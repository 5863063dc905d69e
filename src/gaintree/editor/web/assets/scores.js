// Scores, each with its change from another tree's.

import { html } from "../page/dom.js";

export function makeScore({ label, value, other, change, standing }, otherTree) {
  return html(
    "span",
    { title: `${otherTree}: ${other}` },
    html("b", {}, value),
    ` ${label} `,
    html("span", { class: `change ${standing}` }, change),
  );
}
