// The elements that stand for one node: its card, the answer that leads to it, and its edge.

import { html, formatPercent, svg, makeSwatch } from "./dom.js";
import { wrapEdgeLabel } from "./layout.js";

const MAX_INDENT = 20;

export function makeParts(node, tree) {
  const colour = `--colour: ${node.colour};`;
  const card = html("div", {
    class: "node",
    role: "treeitem",
    "data-node": node.id,
    "aria-level": node.depth + 1,
    style: `${colour} --strip: ${makeClassGradient(node, tree)};`,
  });
  if (!node.parent) return { card };
  const label = html("div", { class: "answer", title: node.test }, wrapEdgeLabel(node).join("\n"));
  return { card, label, edge: svg("path", { style: colour }) };
}

export function makeCardContents(node, isOpen, tree) {
  const fold = html("i", { class: "fold", "aria-hidden": true }, isOpen ? "−" : "+");
  return [
    node.parent && html("span", { class: "unseen" }, `${node.test}: `),
    makeCardText(node, isOpen, tree),
    node.children.length > 0 && fold,
  ];
}

/** The node as a line of an indented list, for a tree that is too large to draw on paper. */
export function makeOutlineLine(node, isOpen, tree) {
  const depth = Math.min(node.depth, MAX_INDENT);
  return html(
    "li",
    { style: `--depth: ${depth}` },
    node.depth > depth && `(${node.depth}) `,
    node.parent && `${node.test} → `,
    !isOpen && makeSwatch(node.colour),
    makeCardText(node, isOpen, tree).map((part) => [part, " "]),
  );
}

function makeCardText(node, isOpen, tree) {
  const [main, detail] = isOpen
    ? [`${tree.columns[node.column].name}?`, node.size]
    : [node.headline, node.evidence];
  const tag = node.children.length
    ? `${node.leaves.toLocaleString("en")} leaves`
    : `leaf ${node.id}`;
  return [
    html("b", { title: main }, main),
    html("span", {}, detail),
    !isOpen && html("small", {}, tag),
    ...(node.marks ?? []).map((mark) => html("mark", {}, mark)),
  ];
}

/** The bar of class shares under a card, as a gradient with hard stops. */
export function makeClassGradient(node, tree) {
  if (!tree.classes.length) return "linear-gradient(var(--colour) 0 0)";
  let cumulativeFraction = 0;
  const shown = node.mix.filter(([k]) => tree.colourPerClass || k === node.label);
  const stops = shown.map(
    ([k, fraction]) =>
      `${tree.classes[k].colour} 0 ${formatPercent((cumulativeFraction += fraction))}`,
  );
  return `linear-gradient(90deg, ${[...stops, "var(--line) 0 100%"].join(", ")})`;
}
