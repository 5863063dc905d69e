// Jumps to a node. Each is a step in the browser's history, so Back returns to where it began.

import { html } from "./dom.js";

export function makeLeafLink(leaf, view, prefix = "") {
  const attributes = {
    type: "button",
    class: "link",
    "aria-label": `Show leaf ${leaf.id} in the tree`,
  };
  const onclick = () => {
    history.pushState(null, "", `#node-${leaf.id}`);
    view.visit(leaf);
  };
  return html("button", { ...attributes, onclick }, `${prefix}${leaf.id}`);
}

/** The node that the page's address names, if any. */
export function getNodeFromUrl(view) {
  return view.nodes[/^#node-(\d+)$/.exec(location.hash)?.[1]];
}
