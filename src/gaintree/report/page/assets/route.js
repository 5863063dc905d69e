// Sending a typed row down the tree, by testing it against each branch's own condition.

import { MISSING, parseExactNumber } from "./values.js";

export function satisfiesCondition(condition, value) {
  if (value === MISSING) return condition.missing;
  if (condition.type === "missing") return false;
  if (condition.type === "among") return condition.codes.includes(value) !== condition.negated;
  const { low, high } = condition;
  const isOrdered = (a, b, inclusive) => (inclusive ? a <= b : a < b);
  return (
    (!low || isOrdered(parseExactNumber(low.value), value, low.inclusive)) &&
    (!high || isOrdered(value, parseExactNumber(high.value), high.inclusive))
  );
}

/** The nodes that a row reaches, in reading order, with the share of it that reaches each. */
export function routeRow(nodes, row) {
  const reached = new Map();
  const pending = [[nodes[0], 1]];
  while (pending.length) {
    const [node, fraction] = pending.pop();
    reached.set(node, fraction);
    const taken = node.children.find((child) =>
      satisfiesCondition(child.condition, row[node.column]),
    );
    if (taken) pending.push([taken, fraction]);
    // Only a missing value in a tree that blends satisfies no branch. It goes down them all.
    else
      for (const child of node.children.toReversed()) {
        if (child.share > 0) pending.push([child, fraction * child.share]);
      }
  }
  return reached;
}

/** The winning class of a row that is shared among leaves, and its probability. */
export function blendLeaves(leaves, report) {
  const probabilities = report.classes.map(() => 0);
  for (const [leaf, fraction] of leaves) {
    for (const [position, value] of leaf.value) probabilities[position] += value * fraction;
  }
  const { threshold, positive } = report;
  if (threshold !== null && probabilities[positive] >= threshold) {
    return [positive, probabilities[positive]];
  }
  const highest = Math.max(...report.tieOrder.map((k) => probabilities[k]));
  const winner = report.tieOrder.find((k) => probabilities[k] >= highest - report.blendTie);
  return [winner, probabilities[winner]];
}
