// The tree on the page: what is folded, selected and highlighted. The report and the editor both use it.
// Every action ends with the selected node in view.

import { makeCardContents, makeParts, makeOutlineLine } from "./cards.js";
import { byId, setChildren, withAttributes } from "./dom.js";
import { computeLayout, MARGIN, ROW_HEIGHT } from "./layout.js";
import { Viewport } from "./viewport.js";

// A browser takes seconds over ten thousand cards, so only the rows around the view have them.
// Zoomed right out, the frame shows about half this many.
const ROWS_DRAWN = 500;
const REDRAW_DISTANCE = 100; // the view can move this far before they are drawn again
const DEFAULT_CARD_WIDTH = 300; // for one that has not been drawn yet

const LEGIBLE_ZOOM = 0.8; // on paper, the smallest type is then 7.2 points
const MIN_PATH_ZOOM = 0.5;
const PRINT_AREA = [680, 900];
const MAX_REVEALED_LEAVES = 60; // of those that a blended row reaches

const isTouchLayout = () => matchMedia("(pointer: coarse), (max-width: 640px)").matches;

/** Give each node its number, its parent and children, and a key that lasts through edits. */
function linkNodes(nodes) {
  for (const [id, node] of nodes.entries()) {
    const parent = nodes[node.parent];
    const key = parent ? `${parent.key}.${parent.children.length}` : "";
    Object.assign(node, { id, key, parent, children: [], depth: parent ? parent.depth + 1 : 0 });
    parent?.children.push(node);
  }
  return nodes;
}

export function getPath(node) {
  const steps = [];
  for (let step = node; step; step = step.parent) steps.push(step);
  return steps.reverse();
}

export class TreeView {
  /** `onSelect` shows a node in the panel. `onPick` follows it when a person chose the node. */
  constructor(tree, onSelect, onPick = () => {}) {
    Object.assign(this, { onSelect, onPick, highlighted: new Map() });
    this.viewport = new Viewport(byId("frame"));
    this.#setTree(tree);
    this.selected = this.nodes[0];
    this.#addListeners();
  }

  /** Fold the tree as it first opened, and go back to the root. */
  reset() {
    this.open = new Set(this.tree.unfolded.map((id) => this.nodes[id]));
    this.#updateLayout(this.nodes[0]);
    this.viewport.fit(this.viewport.bounds, isTouchLayout() ? 1 : LEGIBLE_ZOOM);
    const { x, y } = this.positions.get(this.nodes[0]);
    const [left, top] = this.viewport.origin;
    const [across, down] = this.viewport.locate(x, y);
    const middle = byId("frame").clientHeight / 2;
    this.viewport.pin(x, y, [left < 0 ? MARGIN : across, top < 0 ? middle : down]);
    this.select(this.nodes[0]);
  }

  /** Show an edited tree. Nodes that it shares with the old one stay folded as they were. */
  replace(tree) {
    const splits = this.nodes.filter((node) => node.children.length);
    const wasOpen = new Map(splits.map((node) => [node.key, this.open.has(node)]));
    const selectedPath = getPath(this.selected);
    this.#setTree(tree);
    const byKey = new Map(this.nodes.map((node) => [node.key, node]));
    const retainedAncestor = selectedPath.findLast((node) => byKey.has(node.key));
    const position = this.#locate(retainedAncestor);
    this.selected = byKey.get(retainedAncestor.key);
    const suggested = new Set(tree.unfolded);
    wasOpen.set(this.selected.key, true);
    const isOpen = (node) => wasOpen.get(node.key) ?? suggested.has(node.id);
    this.open = new Set(this.nodes.filter((node) => node.children.length && isOpen(node)));
    this.#updateLayout(this.selected, position);
    if (!this.viewport.hasManualZoom) this.#autoZoom();
    const family = [this.selected, ...this.selected.children].filter((n) => this.positions.has(n));
    this.viewport.show(this.#getBoundingBox(family));
    this.select(this.selected);
  }

  unfoldAll() {
    this.open = new Set(this.nodes.filter((node) => node.children.length));
    this.#updateLayout(this.selected, this.#locate(this.selected));
    this.#show(this.selected);
  }

  toggle(node) {
    if (!node.children.length) return;
    if (!this.open.delete(node)) this.open.add(node);
    this.#updateLayout(node, this.#locate(node));
  }

  /** Zoom about the selected node or, if the user has panned away from it, about the middle. */
  zoomBy(factor) {
    const isInView = this.#isInView(this.selected, this.frameSize);
    const { x, y } = isInView ? this.positions.get(this.selected) : this.viewport.centre;
    this.viewport.zoomBy(factor, x, y);
    if (isInView) this.#show(this.selected);
  }

  #isInView(node, [width, height] = [Infinity, Infinity]) {
    const [left, top] = this.#locate(node);
    const cardWidth = (node.cardWidth ?? DEFAULT_CARD_WIDTH) * this.viewport.zoom;
    return left + cardWidth > 0 && left < width && top > 0 && top < height;
  }

  /** Keep the selected node in view if it was, and otherwise leave the view where it is. */
  #onResize(frame) {
    if (!frame.clientWidth) return;
    const wasInView = !this.frameSize || this.#isInView(this.selected, this.frameSize);
    this.frameSize = [frame.clientWidth, frame.clientHeight];
    if (wasInView) this.#show(this.selected);
  }

  fit() {
    this.viewport.fit(this.viewport.bounds);
    this.#show(this.selected);
  }

  select(node) {
    this.selected = node;
    const folded = getPath(node.parent).filter((above) => !this.open.has(above));
    for (const above of folded) this.open.add(above);
    if (folded.length) this.#updateLayout(node);
    this.#show(node);
    this.#updateHighlights();
    this.onSelect(node);
  }

  /** Select a node, give it the keyboard, and scroll the page to it. */
  visit(node) {
    this.select(node);
    this.onPick(node);
    this.focus();
  }

  focus() {
    this.#show(this.selected);
    this.#getCard(this.selected).focus({ preventScroll: true });
    this.scrollPageToSelected();
  }

  scrollPageToSelected() {
    this.#getCard(this.selected).scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** Highlight the nodes of a row's route, given as a map from node to fraction; an empty map for none. */
  highlightPath(reached) {
    this.highlighted = reached;
    const ends = [...reached].filter(([node]) => !node.children.length).sort((a, b) => b[1] - a[1]);
    if (ends.length) this.#showRoute(ends.slice(0, MAX_REVEALED_LEAVES).map(([leaf]) => leaf));
    this.#updateHighlights();
  }

  /** If the way to these leaves does not fit in the frame, everything beside it is folded. */
  #showRoute(leaves) {
    const above = leaves.flatMap((leaf) => getPath(leaf.parent));
    this.selected = leaves[0];
    this.open = new Set([...this.tree.unfolded.map((id) => this.nodes[id]), ...above]);
    this.#updateLayout(leaves[0]);
    let shown = this.viewport.bounds;
    if (this.viewport.zoomToFill(shown) < LEGIBLE_ZOOM) {
      this.open = new Set(above);
      this.#updateLayout(leaves[0]);
      shown = this.#getBoundingBox([...above, ...leaves]);
    }
    this.viewport.fit(shown, isTouchLayout() ? 1 : MIN_PATH_ZOOM);
    this.select(leaves[0]);
  }

  /** Show the whole tree if it is legible so, and otherwise as much as is. */
  #autoZoom() {
    const { viewport } = this;
    const minZoom = isTouchLayout() ? 1 : LEGIBLE_ZOOM;
    const { x, y } = this.positions.get(this.selected);
    if (viewport.zoomToFill(viewport.bounds) >= minZoom) viewport.fit(viewport.bounds);
    else viewport.zoomTo(minZoom, x, y);
  }

  #setTree(tree) {
    this.tree = tree;
    this.nodes = linkNodes(tree.nodes);
    this.parts = new Map(); // each node's elements, made when it is first shown
  }

  #addListeners() {
    const frame = byId("frame");
    frame.addEventListener("keydown", (event) => this.#onKey(event));
    frame.addEventListener("scroll", () => this.#ensureRowDrawn());
    frame.addEventListener("click", (event) => this.#onClick(event));
    const actions = {
      "zoom-in": () => this.zoomBy(1.25),
      "zoom-out": () => this.zoomBy(0.8),
      fit: () => this.fit(),
      unfold: () => this.unfoldAll(),
      refold: () => this.reset(),
    };
    for (const [id, action] of Object.entries(actions)) {
      byId(id).addEventListener("click", () => {
        action();
        const isPannedAway = !this.#isInView(this.selected, this.frameSize);
        if (!(id.startsWith("zoom") && isPannedAway)) this.scrollPageToSelected();
      });
    }
    new ResizeObserver(() => this.#onResize(frame)).observe(frame);
    addEventListener("beforeprint", () => this.#writeOutline());
    matchMedia("print").addEventListener("change", () => this.#writeOutline());
  }

  #getCard(node) {
    return this.parts.get(node).card;
  }

  #locate(node) {
    const { x, y } = this.positions.get(node);
    return this.viewport.locate(x, y);
  }

  /** The smallest box around these nodes' cards. */
  #getBoundingBox(nodes) {
    const box = { left: Infinity, top: Infinity, right: 0, bottom: 0 };
    for (const node of nodes) {
      const { x, y } = this.positions.get(node);
      box.left = Math.min(box.left, x);
      box.top = Math.min(box.top, y - ROW_HEIGHT / 2);
      box.right = Math.max(box.right, x + (node.cardWidth ?? DEFAULT_CARD_WIDTH));
      box.bottom = Math.max(box.bottom, y + ROW_HEIGHT / 2);
    }
    return box;
  }

  /** Pan to a node's card, and zoom out if it is wider than the frame. */
  #show(node) {
    const { x, y, row } = this.positions.get(node);
    this.#ensureRowDrawn(row);
    const maxZoom = (byId("frame").clientWidth - 2 * MARGIN) / node.cardWidth;
    if (maxZoom > 0 && maxZoom < this.viewport.zoom) this.viewport.zoomTo(maxZoom, x, y);
    this.viewport.show(this.#getBoundingBox([node]));
  }

  /** See that the cards around a row are drawn: by default, the row in the middle of the frame. */
  #ensureRowDrawn(row = (this.viewport.middle - MARGIN) / ROW_HEIGHT) {
    const isPartial = this.rows.length > ROWS_DRAWN;
    if (isPartial && Math.abs(row - this.middleRow) > REDRAW_DISTANCE) this.#draw(row);
  }

  /** Lay the tree out as it is now folded, with one node at a given position in the frame. */
  #updateLayout(anchorNode, position) {
    [this.positions, this.rows] = computeLayout(this.nodes[0], this.open);
    const { x, y, row } = this.positions.get(anchorNode);
    while (!this.positions.has(this.selected)) this.selected = this.selected.parent;
    this.#draw(row);
    if (position) this.viewport.pin(x, y, position);
  }

  #draw(middleRow) {
    const first = Math.max(Math.min(middleRow - ROWS_DRAWN / 2, this.rows.length - ROWS_DRAWN), 0);
    const sideOf = (node) => {
      const { row } = this.positions.get(node);
      return row < first ? "above" : row >= first + ROWS_DRAWN ? "below" : "inside";
    };
    const nodes = [...this.positions.keys()];
    const cards = nodes.filter((node) => sideOf(node) === "inside" || node === this.selected);
    const crosses = (node) => sideOf(node) === "inside" || sideOf(node) !== sideOf(node.parent);
    const edges = nodes.slice(1).filter(crosses);
    this.middleRow = middleRow;
    this.drawn = new Set([...cards, ...edges]);
    for (const node of this.drawn) this.#positionNode(node);

    const hadFocus = byId("nodes").contains(document.activeElement);
    const elements = (owners, part) => owners.map((node) => this.parts.get(node)[part]);
    setChildren(byId("nodes"), elements(cards, "card"));
    setChildren(byId("answers"), elements(cards, "label"));
    setChildren(byId("edges"), elements(edges, "edge"));
    this.#updateHighlights();
    if (hadFocus) this.#getCard(this.selected).focus({ preventScroll: true });

    for (const node of cards) node.cardWidth = this.#getCard(node).offsetWidth;
    const { right, bottom } = this.#getBoundingBox(nodes);
    this.viewport.resize(right + MARGIN, bottom + MARGIN);
    const printZoom = Math.min(...this.viewport.size.map((length, i) => PRINT_AREA[i] / length), 1);
    byId("frame").style.setProperty("--print-zoom", printZoom);
    byId("frame").classList.toggle("too-large-to-print", printZoom < LEGIBLE_ZOOM);
  }

  #writeOutline() {
    const lines = [...this.positions.keys()].map((node) => {
      const line = makeOutlineLine(node, this.open.has(node), this.tree);
      line.classList.toggle("traced", this.highlighted.has(node));
      return line;
    });
    setChildren(byId("outline"), lines);
  }

  #positionNode(node) {
    const { card, label, edge } = this.#getParts(node);
    const { x, y, labelX, thickness, path } = this.positions.get(node);
    Object.assign(card.style, { left: `${x}px`, top: `${y}px` });
    if (!node.parent) return;
    Object.assign(label.style, { left: `${labelX}px`, top: `${y}px` });
    withAttributes(edge, { "stroke-width": thickness, d: path });
  }

  #updateHighlights() {
    byId("frame").classList.toggle("tracing", this.highlighted.size > 0);
    for (const node of this.drawn) {
      const { card, label, edge } = this.parts.get(node);
      card.setAttribute("aria-selected", node === this.selected);
      card.tabIndex = node === this.selected ? 0 : -1;
      for (const part of [card, label, edge])
        part?.classList.toggle("lit", this.highlighted.has(node));
    }
  }

  #getParts(node) {
    if (!this.parts.has(node)) this.parts.set(node, makeParts(node, this.tree));
    const parts = this.parts.get(node);
    const isOpen = this.open.has(node);
    if (parts.isOpen !== isOpen) {
      parts.isOpen = isOpen;
      if (node.children.length) parts.card.setAttribute("aria-expanded", isOpen);
      setChildren(parts.card, makeCardContents(node, isOpen, this.tree));
    }
    return parts;
  }

  #onClick(event) {
    const node = this.nodes[event.target.closest(".node")?.dataset.node];
    if (!node) {
      this.#getCard(this.selected).focus({ preventScroll: true }); // a drag, or a click on no card
    } else if (event.target.matches(".fold") || (event.detail === 2 && node === this.selected)) {
      this.select(node);
      this.toggle(node);
    } else {
      this.visit(node);
    }
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const node = this.selected;
    const { row } = this.positions.get(node);
    const go = (to) => to && this.visit(to);
    const action = {
      ArrowUp: () => go(this.rows[row - 1]),
      ArrowDown: () => go(this.rows[row + 1]),
      ArrowRight: () => (this.open.has(node) ? go(node.children[0]) : this.toggle(node)),
      ArrowLeft: () => go(node.parent),
      Home: () => go(this.nodes[0]),
      End: () => go(this.rows.at(-1)),
      Enter: () => this.toggle(node),
      " ": () => this.toggle(node),
      "+": () => this.zoomBy(1.25),
      "=": () => this.zoomBy(1.25),
      "-": () => this.zoomBy(0.8),
      0: () => this.fit(),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
    this.focus();
  }
}
