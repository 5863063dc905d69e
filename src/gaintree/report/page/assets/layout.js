// Where each part of the tree goes. Every node has a row to itself, with half its branches above
// it and half below, so nothing can overlap, and a deep tree grows only by the width of its answers.
//
//          ╭─ < 2.45 ──[ 100% setosa ]
//      [ petal length? ]
//          ╰─ ≥ 2.45 ──[ 50% versicolor ]

import { html } from "./dom.js";

export const ROW_HEIGHT = 36;
export const MARGIN = 16;
const TRUNK = 14; // from a card's left side to where its edges leave it
const MAX_EDGE_WIDTH = 14;
const BEND = 16;
const MAX_LINE_WIDTH = 130; // a longer answer takes two lines

const measuringContext = html("canvas", {}).getContext("2d");
measuringContext.font = `13px ${getComputedStyle(document.body).fontFamily}`; // as in tree.css

/** The position of each node that is not folded away, in reading order, and those nodes by row. */
export function computeLayout(root, open) {
  const [positions, rows] = [new Map(), []];
  const pending = [root];
  while (pending.length) {
    const node = pending.pop();
    if (positions.has(node)) {
      // It comes up a second time when the branches above it have their rows.
      Object.assign(positions.get(node), {
        row: rows.length,
        y: MARGIN + ROW_HEIGHT * (rows.length + 0.5),
      });
      rows.push(node);
      continue;
    }
    positions.set(node, { x: MARGIN });
    const children = open.has(node) ? node.children : [];
    for (const next of children.toSpliced(children.length >> 1, 0, node).reverse()) {
      pending.push(next);
    }
  }
  const getEdgeWidth = (node) => (MAX_EDGE_WIDTH * node.rows) / root.rows;
  for (const node of positions.keys())
    if (open.has(node)) positionBranches(node, positions, getEdgeWidth);
  return [positions, rows];
}

function positionBranches(parent, positions, getEdgeWidth) {
  const from = positions.get(parent);
  const branches = parent.children.map((child) => [child, positions.get(child)]);
  const widest = parent.children.reduce((max, child) => Math.max(max, getEdgeLabelWidth(child)), 0);
  const labelStart = from.x + TRUNK + getEdgeWidth(parent) + BEND;
  const above = branches.filter(([, to]) => to.y < from.y);
  const below = branches.filter(([, to]) => to.y > from.y).reverse();
  for (const side of [above, below]) {
    let x = from.x + TRUNK; // strands lie side by side, the longest outermost
    for (const [child, to] of side) {
      to.x = labelStart + widest + 14;
      to.labelX = labelStart + widest / 2;
      to.thickness = 1.5 + getEdgeWidth(child);
      const strand = x + to.thickness / 2;
      const turn = to.y - Math.sign(to.y - from.y) * BEND;
      to.path = `M${strand} ${from.y}V${turn}Q${strand} ${to.y} ${strand + BEND} ${to.y}H${to.x + 4}`;
      x += getEdgeWidth(child);
    }
  }
}

const measureTextWidth = (lines) =>
  Math.max(...lines.map((line) => measuringContext.measureText(line).width));

function getEdgeLabelWidth(node) {
  return (node.labelWidth ??= measureTextWidth(wrapEdgeLabel(node)) + 10);
}

/** The answer on one line, or broken at the space that makes it narrowest. Nothing is cut off. */
export function wrapEdgeLabel({ answer }) {
  if (measureTextWidth([answer]) <= MAX_LINE_WIDTH) return [answer];
  const breaks = [...answer.matchAll(/(?<![<>≤≥]) /g)].map(({ index }) => [
    answer.slice(0, index),
    answer.slice(index + 1),
  ]);
  return breaks.reduce((a, b) => (measureTextWidth(b) < measureTextWidth(a) ? b : a), [answer]);
}
