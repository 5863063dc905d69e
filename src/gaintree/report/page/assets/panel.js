// The explanation of the selected node: its path, its impurity, and its candidate splits.

import { makeLineChart } from "./chart.js";
import { makeBar, byId, setChildren, html, makeTable } from "./dom.js";
import { getPath } from "./tree.js";

export function showExplanation(node, report) {
  const explanation = report.workings[node.id];
  const reason =
    explanation?.verdict ?? report.stops[node.stop] ?? "This split's working is left out.";
  setChildren(
    byId("working"),
    html("div", { id: "reason" }, makeNodeHeading(node, report), html("p", {}, reason)),
    explanation?.notes.map((note) => html("p", { class: "note" }, note)),
    makeNodeDetails(node, report),
    explanation ? makeComparison(explanation) : makeImpurityNote(node, report),
  );
  byId("working").scrollTop = 0;
}

export function scrollToReason() {
  byId("reason").scrollIntoView({ block: "nearest" });
}

export function makeNodeHeading(node, tree) {
  const kind = !node.parent ? "Root node" : node.children.length ? "Node" : "Leaf";
  return [
    html("p", { class: "eyebrow" }, `${kind} ${node.id} · ${node.size}`),
    html("h3", {}, node.children.length ? `${tree.columns[node.column].name}?` : node.headline),
  ];
}

/** Which rows reach a node, and what their targets are. */
export function makeNodeDetails(node, tree) {
  const steps = getPath(node).slice(1);
  const tests = steps.map((step) => html("li", {}, makeDisclosure(step.test, step.wholeTest)));
  return [
    steps.length > 0 && html("ol", { class: "path" }, tests),
    tree.classes.length
      ? makeClassCounts(node, tree)
      : html("p", {}, `Predicts ${node.headline} (${node.evidence}).`),
  ];
}

/** Return `text`, in a <details> element that expands to `fullText` if that is given. */
export function makeDisclosure(text, fullText) {
  return fullText ? html("details", {}, html("summary", {}, text), fullText) : text;
}

function makeClassCounts(node, report) {
  const rows = node.mix.map(([k, fraction, count]) => {
    const { name, colour } = report.classes[k];
    return [
      html("span", { title: name }, name),
      makeBar(fraction, colour),
      html("span", {}, count),
    ];
  });
  const others =
    node.otherClasses > 0 && html("p", { class: "note" }, `and ${node.otherClasses} rarer classes`);
  return [html("div", { class: "bars" }, rows), others];
}

function makeImpurityNote(node, report) {
  return [
    html("p", { class: "formula" }, `${report.impurityName} = ${node.impurity}`),
    html(
      "p",
      { class: "note" },
      `The page holds the working at the busiest nodes. For this one, call model.working(X, y, ${node.id}).`,
    ),
  ];
}

function makeComparison(explanation) {
  // A sign stays on the same line as the term after it.
  const formula = explanation.formula
    ?.replace(/ ([−=]) /g, " $1\u00a0")
    .replace(" bits", "\u00a0bits");
  return [
    formula && html("p", { class: "formula" }, formula),
    explanation.candidates.length > 0 && makeRanking(explanation),
  ];
}

/** The candidates, best first, and below them the figures of the one that is picked. */
function makeRanking(explanation) {
  const figures = html("div", { id: "candidate" });
  const selectCandidate = (selectedRank) => {
    buttons.forEach((button, rank) => button.setAttribute("aria-pressed", rank === selectedRank));
    setChildren(figures, makeCandidateDetails(explanation.candidates[selectedRank], explanation));
  };
  const buttons = explanation.candidates.map((candidate, rank) =>
    makeCandidateButton(candidate, () => selectCandidate(rank)),
  );
  selectCandidate(0);
  return [
    html(
      "div",
      { class: "sides" },
      html("h4", {}, "The columns that competed"),
      html("span", { class: "note" }, explanation.scoreName),
    ),
    html("div", { class: "ranking" }, buttons),
    explanation.leftOut && html("p", { class: "note" }, explanation.leftOut),
    figures,
  ];
}

/** A line of the ranking. One that outscores the winner says why it lost. */
export function makeCandidateButton(candidate, onclick) {
  const isLeading = candidate.badge && !candidate.objection;
  return html(
    "button",
    { type: "button", title: candidate.test, onclick },
    html("span", {}, candidate.name),
    html("em", { class: candidate.objection ? "problem" : null }, candidate.badge),
    makeBar(candidate.length, isLeading ? "var(--accent)" : "var(--soft)"),
    html("span", { class: "score" }, candidate.score),
    candidate.objection && html("small", {}, candidate.objection),
  );
}

function makeCandidateDetails(candidate, explanation) {
  return [
    html("h4", {}, candidate.test),
    candidate.note && html("p", { class: "note" }, candidate.note),
    candidate.curve && makeLineChart(candidate.curve, 350, 140),
    candidate.branches.length > 0 &&
      html("div", { class: "scrolls" }, makeTable(explanation.headings, candidate.branches)),
    html(
      "dl",
      {},
      candidate.figures.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
    ),
  ];
}
