// The smallest change to a typed row that reaches another class. `explain/counterfactuals.py`
// lists each leaf's requirements and the values that meet them; this only picks the nearest leaf.

import { html } from "./dom.js";
import { makeLeafLink } from "./links.js";
import { satisfiesCondition } from "./route.js";
import { MISSING, parseExactNumber } from "./values.js";

const FULL_MOVE = 1;

function toQuantile({ knots, quantiles }, value) {
  const right = knots.findIndex((knot) => knot > value);
  if (right <= 0) return quantiles.at(right);
  const fraction = (value - knots[right - 1]) / (knots[right] - knots[right - 1]);
  return quantiles[right - 1] + fraction * (quantiles[right] - quantiles[right - 1]);
}

/** The new value that meets a requirement, and the move to it. Nothing if it is already met. */
function findChange(requirement, row, report) {
  const { column, condition, lowest, highest, typical } = requirement;
  const value = row[column];
  if (satisfiesCondition(condition, value)) return undefined;
  const isKnown = value !== MISSING && !(report.columns[column].kind === "category" && value < 0);
  const isTooLow = isKnown && lowest && value < parseExactNumber(lowest.value);
  const isTooHigh = isKnown && highest && value > parseExactNumber(highest.value);
  const end = (isTooLow && lowest) || (isTooHigh && highest);
  if (!end) return { column, text: typical?.text, move: typical ? FULL_MOVE : Infinity };
  const scale = report.counterfactuals.scales[column];
  const move = Math.abs(toQuantile(scale, Number(value)) - toQuantile(scale, Number(end.value)));
  return { column, text: end.text, move };
}

/** Describe the smallest change to `row` that predicts another class than `label`. */
export function renderCounterfactual(row, label, report, view) {
  if (!report.counterfactuals) return [];
  const { requirements, leaves } = report.counterfactuals;
  const changeByIndex = requirements.map((requirement) => findChange(requirement, row, report));
  const columnCost = FULL_MOVE * report.columns.length + 1;
  let nearest = { distance: Infinity };
  for (const [id, indices] of leaves) {
    const leaf = report.nodes[id];
    const changes = indices.map((index) => changeByIndex[index]).filter(Boolean);
    const distance = changes.reduce((sum, { move }) => sum + (columnCost + move), 0);
    if (leaf.label !== label && distance < nearest.distance) nearest = { distance, leaf, changes };
  }
  const { leaf, changes } = nearest;
  const steps = changes?.map(({ column, text }) => `${report.columns[column].name} to ${text}`);
  const content = leaf
    ? [
        `The smallest change that predicts ${report.classes[leaf.label].name}: set `,
        html("b", {}, steps.join(" and ")),
        " (",
        makeLeafLink(leaf, view, "leaf "),
        ").",
      ]
    : ["No change to this row predicts another class."];
  return html("span", { id: "counterfactual" }, content);
}
