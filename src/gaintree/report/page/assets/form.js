// The prediction form, which highlights the path of the row that the user enters.

import { renderCounterfactual } from "./counterfactual.js";
import { byId, setChildren, html, makeSwatch } from "./dom.js";
import { makeLeafLink } from "./links.js";
import { blendLeaves, routeRow } from "./route.js";
import { MISSING, parseValue, INVALID, formatNumber, formatRange } from "./values.js";

const MAX_LISTED_LEAVES = 6;

export function setUpForm(report, view) {
  const form = byId("row");
  if (!form) return; // a single leaf tests no column
  const fields = report.columns.map((_, i) => form.elements[`column-${i}`]);
  report.columns.forEach((column, i) => setChildren(byId(`range-${i}`), formatRange(column)));

  const update = () => {
    const parsedValues = report.columns.map((column, i) => parseValue(column, fields[i].value));
    const row = parsedValues.map(({ value }) => value);
    const inputWarnings = report.columns.map((column, i) =>
      describeInputProblem(column, fields[i].value, parsedValues[i]),
    );
    fields.forEach((field, i) => {
      field.setAttribute("aria-invalid", row[i] === INVALID);
      field.classList.toggle("unusual", getRangeExcess(report.columns[i], row[i]) > 0);
    });
    const isValid = !row.includes(INVALID);
    const reached = isValid ? routeRow(report.nodes, row) : new Map();
    const warnings = [...inputWarnings, ...describeUnlistedCategories(reached, row, report)].filter(
      Boolean,
    );
    byId("outcome").className = isValid ? "answered" : "";
    setChildren(
      byId("outcome"),
      isValid && renderPrediction(reached, row, report, view),
      warnings.map((warning) => [" ", html("span", { class: "problem" }, warning)]),
    );
    view.highlightPath(reached);
    const explorer = form.parentElement;
    if (explorer.offsetHeight <= innerHeight) explorer.scrollIntoView({ block: "nearest" });
  };
  const placeholder = byId("outcome").textContent;
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update();
    view.scrollPageToSelected();
  });
  form.addEventListener("reset", () => {
    for (const field of fields) {
      field.removeAttribute("aria-invalid");
      field.classList.remove("unusual");
    }
    setChildren(byId("outcome"), placeholder).className = "";
    view.highlightPath(new Map());
    view.reset();
  });
}

/** How far a value lies outside the column's range, in widths of that range. */
function getRangeExcess({ range }, value) {
  if (!range || value === MISSING || value === INVALID) return 0;
  const beyond = Math.max(range[0] - Number(value), Number(value) - range[1], 0);
  return beyond && beyond / (range[1] - range[0]);
}

/** Return a warning if a value is invalid, ambiguous or out of range. */
function describeInputProblem(column, inputText, { value, isAmbiguous }) {
  if (value === INVALID) return `${column.name} needs ${describeExpectedFormat(column)}.`;
  const beyond = getRangeExcess(column, value);
  const unit = column.symbol === "%" ? column : {}; // without separators, which caused the ambiguity
  const readAs = isAmbiguous && `is read as ${unit.symbol ? formatNumber(unit, value) : value}`;
  const outside =
    beyond > 0 &&
    `is ${beyond > 0.5 ? "far " : ""}outside the table's range, ${formatRange(column)}`;
  const remarks = [readAs, outside].filter(Boolean).join(", which ");
  return remarks && `${column.name}: ${inputText.trim()} ${remarks}.`;
}

function describeExpectedFormat(column) {
  if (column.kind === "date") return `a date, as ${column.hint}`;
  if (column.kind === "timestamp") return `a time, as ${column.hint}`;
  const unit = column.symbol && column.symbol !== "%" ? ` in ${column.symbol}` : "";
  return `a number${unit}, such as ${formatNumber(column, column.symbol === "%" ? 0.125 : 1234.5)}`;
}

/** Where a category went that a test on the way has no branch for. */
function describeUnlistedCategories(reached, row, report) {
  return [...reached.keys()].map((node) => {
    const code = row[node.column];
    if (!node.listed || code === MISSING || node.listed.includes(code)) return "";
    const column = report.columns[node.column];
    const [, name] = column.options.find(([optionCode]) => optionCode === code);
    const subject =
      code < 0 ? "a category unknown to the tree" : `${name} is not listed here, so it`;
    const taken = node.children.find((child) => reached.has(child));
    return `${column.name}, at node ${node.id}: ${subject} takes the branch “${taken.answer}”.`;
  });
}

function renderPrediction(reached, row, report, view) {
  const leaves = [...reached].filter(([node]) => !node.children.length);
  const testedColumns = new Set(
    [...reached.keys()].filter((node) => node.children.length).map((node) => node.column),
  );
  const blank = [...testedColumns]
    .filter((i) => row[i] === MISSING)
    .map((i) => report.columns[i].name);
  const missingNote =
    blank.length > 0 && html("span", { class: "note" }, ` Taken as missing: ${blank.join(", ")}.`);
  const makePrediction = (name, colour) => [
    "Predicts ",
    makeSwatch(colour),
    html("b", { id: "prediction" }, name),
  ];
  if (leaves.length === 1) {
    const [[leaf]] = leaves;
    const name = report.classes[leaf.label]?.name ?? leaf.headline;
    return [
      makePrediction(name, leaf.colour),
      " at ",
      makeLeafLink(leaf, view, "leaf "),
      ` (${leaf.support ?? leaf.evidence}).`,
      missingNote,
      renderCounterfactual(row, leaf.label, report, view),
    ];
  }
  const [winner, probability] = blendLeaves(leaves, report);
  const largest = leaves.toSorted((a, b) => b[1] - a[1]).slice(0, MAX_LISTED_LEAVES);
  const formatFraction = (fraction) => `${(100 * fraction).toFixed(1)}%`;
  return [
    makePrediction(report.classes[winner].name, report.classes[winner].colour),
    ` with probability ${formatFraction(probability)}, blending ${leaves.length.toLocaleString("en")} leaves: `,
    largest.map(([leaf, fraction], i) => [
      i ? ", " : "",
      makeLeafLink(leaf, view, "leaf "),
      ` (${formatFraction(fraction)})`,
    ]),
    leaves.length > largest.length ? " and others." : ".",
    missingNote,
    renderCounterfactual(row, winner, report, view),
  ];
}
