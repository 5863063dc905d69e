// Connects the editor's parts. The server holds the tree, so a reload or a second tab finds it whole.

import { byId, setChildren, html, makeSwatch, switchTheme } from "../page/dom.js";
import { getNodeFromUrl } from "../page/links.js";
import { scrollToReason } from "../page/panel.js";
import { TreeView } from "../page/tree.js";
import { fetchJson } from "./api.js";
import { setUpExports } from "./exports.js";
import { Panel } from "./panel.js";
import { makeScore } from "./scores.js";

const KEYS = { 1: "grow-level", g: "grow", c: "collapse", l: "lock" };
const KEYS_WITH_CONTROL = { z: "undo", Z: "redo", y: "redo", s: "save" };

function showMessage(text) {
  byId("message").hidden = !text;
  byId("message").querySelector("p").textContent = text;
}

class Editor {
  constructor(state) {
    this.panel = new Panel(this);
    this.otherTabs = new BroadcastChannel("edits");
    this.otherTabs.addEventListener("message", () => this.#refreshState());
    addEventListener("focus", () => this.#refreshState());
    addEventListener("keydown", (event) => this.#onKey(event));
    for (const action of ["undo", "redo", "save"]) {
      byId(action).addEventListener("click", () => this.edit({ action }));
    }

    this.#showHeader(state);
    this.view = new TreeView(state.tree, (node) => this.#onSelect(node), scrollToReason);
    const linkedNode = getNodeFromUrl(this.view);
    this.view.reset();
    if (linkedNode) this.view.select(linkedNode);
    this.view.focus();
    const initialHint = "Choose a column for the first split, or let the learner grow the tree.";
    showMessage(
      state.steps.length ? "" : state.note || (this.view.nodes.length > 1 ? "" : initialHint),
    );
  }

  async edit(request) {
    if (this.isEditing) return; // it was asked of a tree that is about to change
    this.isEditing = true;
    document.body.classList.add("busy");
    showMessage("");
    try {
      const before = this.view.nodes.length;
      this.#show(await fetchJson("edit", { version: this.version, ...request }));
      this.otherTabs.postMessage("changed");
      if (!["undo", "redo", "save"].includes(request.action)) this.view.focus();
      if (request.action === "grow" && this.view.nodes.length === before) {
        showMessage("Nothing grew: no split here survives pruning, or the settings allow none.");
      }
    } catch (error) {
      this.showError(error);
    } finally {
      this.isEditing = false;
      document.body.classList.remove("busy");
    }
  }

  showError(error) {
    if (error.isStale && this.isEditing) showMessage(error.message);
    if (error.isStale) this.#refreshState();
    else showMessage(error.message);
  }

  async #refreshState() {
    const state = await fetchJson("state").catch((error) => showMessage(error.message));
    if (state && state.version >= this.version) this.#show(state);
  }

  #show(state) {
    const isNew = state.version !== this.version;
    this.#showHeader(state);
    if (isNew) this.view.replace(state.tree);
  }

  #showHeader({ version, size, scores, scoredOn, key, steps, undone, saving }) {
    this.version = version;
    setChildren(byId("size"), size);
    setChildren(
      byId("scores"),
      scores.map((metric) => makeScore(metric, "The automatic tree")),
    );
    setChildren(byId("scored-on"), scoredOn);
    setChildren(
      byId("key"),
      key.map(([name, colour]) => html("span", {}, makeSwatch(colour), name)),
    );
    Object.assign(byId("undo"), { disabled: !steps.length, title: steps.at(-1) ?? "" });
    Object.assign(byId("redo"), { disabled: !undone.length, title: undone[0] ?? "" });
    const saved = saving.isSaved ? `saved to ${saving.file}` : `edits are saved to ${saving.file}`;
    setChildren(byId("saving"), saving.error ? `Not saved. ${saving.error}` : saved);
    byId("saving").className = saving.error ? "problem" : "";
  }

  #onSelect(node) {
    history.replaceState(null, "", `#node-${node.id}`);
    this.panel.show(node, this.view.tree);
  }

  #onKey(event) {
    if (byId("export").open || event.altKey) return;
    const withControl = event.ctrlKey || event.metaKey;
    const isTyping = event.target.matches("input, select");
    if (event.key === "Escape") {
      showMessage("");
      this.view.focus();
    } else if (event.key.toLowerCase() === "s" && !withControl && !isTyping) {
      this.panel.focusCandidates();
    } else {
      const button = withControl ? KEYS_WITH_CONTROL[event.key] : KEYS[event.key.toLowerCase()];
      if (!button || (isTyping && button !== "save")) return;
      event.preventDefault();
      byId(button).click();
    }
  }
}

byId("theme").addEventListener("click", switchTheme);
byId("message").addEventListener("click", () => showMessage(""));
const state = await fetchJson("state");
new Editor(state);
setUpExports(state.saving.file);
