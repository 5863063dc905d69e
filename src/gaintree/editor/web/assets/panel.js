// The panel of the selected node: what can be done to it, its candidates, and some of its rows.

import { byId, setChildren, html, makeTable } from "../page/dom.js";
import { makeCandidateButton, makeNodeHeading, makeNodeDetails } from "../page/panel.js";
import { getPath } from "../page/tree.js";
import { fetchJson, coalesceCalls } from "./api.js";
import { SplitForm } from "./split-form.js";

export class Panel {
  constructor(editor) {
    this.editor = editor;
    this.splitForm = new SplitForm(editor);
    const actions = {
      "grow-level": () => ({ action: "grow", levels: 1 }),
      grow: () => ({ action: "grow" }),
      collapse: () => ({ action: "collapse" }),
      lock: () => ({ action: this.node.isLocked ? "unlock" : "lock" }),
    };
    for (const [id, request] of Object.entries(actions)) {
      byId(id).addEventListener("click", () => editor.edit({ ...request(), node: this.node.id }));
    }
    byId("sample").addEventListener("toggle", () => this.#loadRows());
    byId("candidates").addEventListener("keydown", (event) => this.#onKey(event));
  }

  show(node, tree) {
    if (node === this.node) return;
    this.node = node;
    const isLocked = getPath(node).some((ancestor) => ancestor.isLocked);
    setChildren(byId("reason"), makeNodeHeading(node, tree));
    setChildren(byId("rows-here"), html("h4", {}, "The rows here"), makeNodeDetails(node, tree));
    byId("grow-level").disabled = byId("grow").disabled = isLocked;
    byId("collapse").disabled = isLocked || !node.children.length;
    byId("lock").disabled = isLocked && !node.isLocked;
    byId("lock").textContent = node.isLocked ? "Unlock" : "Lock";
    byId("candidates").inert = true;
    this.splitForm.clear();
    this.#loadCandidates(node);
    this.#loadRows();
  }

  focusCandidates() {
    this.isFocusPending = byId("candidates").inert; // they are still loading
    byId("candidates").querySelector("[aria-pressed=true]")?.focus();
  }

  /** Resolve to undefined if the request fails, after showing the error. */
  #fetchNodeData(node, part = "") {
    const url = `nodes/${node.id}${part}?version=${this.editor.version}`;
    return fetchJson(url).catch((error) => this.editor.showError(error));
  }

  #loadCandidates = coalesceCalls(async (_, node) => {
    const ranking = node === this.node && (await this.#fetchNodeData(node));
    if (!ranking || node !== this.node) return;
    const { candidates, rule } = ranking;
    const selectCandidate = (selectedRank, isPointerEvent) => {
      buttons.forEach((button, rank) => {
        button.setAttribute("aria-pressed", rank === selectedRank);
        button.tabIndex = rank === selectedRank ? 0 : -1;
      });
      this.splitForm.clear();
      this.#loadColumn(node, candidates[selectedRank].feature, isPointerEvent);
    };
    const buttons = candidates.map((candidate, rank) =>
      makeCandidateButton(candidate, (event) => selectCandidate(rank, event.detail > 0)),
    );
    setChildren(
      byId("candidates"),
      buttons.length > 0 && [
        html("div", { class: "sides" }, html("h4", {}, "Candidates")),
        html("p", { class: "note" }, `Ranked by ${rule.replace("highest ", "")}.`),
        html("div", { class: "ranking" }, buttons),
      ],
    ).inert = false;
    if (buttons.length)
      selectCandidate(
        Math.max(
          candidates.findIndex((candidate) => candidate.isInUse),
          0,
        ),
      );
    else
      this.splitForm.clear(
        "No column offers a split here: the rows are all alike, or are too few.",
      );
    if (this.isFocusPending) this.focusCandidates();
  });

  #loadColumn = coalesceCalls(async (isCurrent, node, feature, isPointerEvent) => {
    const column = node === this.node && (await this.#fetchNodeData(node, `/columns/${feature}`));
    if (!column || !isCurrent() || node !== this.node) return;
    await this.splitForm.open(node, feature, column);
    if (isPointerEvent) byId("cut").scrollIntoView({ block: "nearest" }); // it may lie below
  });

  #loadRows = coalesceCalls(async () => {
    const sample = byId("sample").open && (await this.#fetchNodeData(this.node, "/rows"));
    if (sample) setChildren(byId("sample-rows"), makeTable(sample.headings, sample.rows));
  });

  #onKey(event) {
    const step = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
    if (!step) return;
    event.preventDefault();
    event.target[step]?.focus();
    event.target[step]?.click();
  }
}
