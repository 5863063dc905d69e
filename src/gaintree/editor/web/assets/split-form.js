// The form for one column's split: choose a threshold or categories, see the branches, and commit.

import { makeClassGradient } from "../page/cards.js";
import { makeLineChart } from "../page/chart.js";
import { byId, setChildren, html, makeSwatch } from "../page/dom.js";
import { parseValue, INVALID } from "../page/values.js";
import { fetchJson, coalesceCalls } from "./api.js";
import { makeCategoryBoxes, groupCodesBySide } from "./categories.js";
import { makeScore } from "./scores.js";

export class SplitForm {
  constructor(editor) {
    this.editor = editor;
    this.form = byId("cut");
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      const action = event.submitter?.value ?? this.#action;
      if (this.column && !this.inputError) editor.edit(this.#makeRequest(action));
    });
  }

  clear(text) {
    this.column = null;
    setChildren(this.form, text && html("p", { class: "note" }, text));
  }

  /** Start from the split that the node has on this column, or else from the column's best. */
  open(node, feature, column) {
    Object.assign(this, { node, feature, column });
    return this.#startFrom(column.own ? "own" : "best");
  }

  /** A node's own column is moved, which keeps what is below. */
  get #action() {
    const canMove = this.column.own && this.node.children.length === 2;
    return canMove && (this.draft.at || this.draft.codes) ? "move" : "split";
  }

  #makeRequest(action) {
    const request = { action, node: this.node.id, feature: this.feature, ...this.draft };
    if (action === "split" && request.codes?.every((codes) => codes.length)) {
      request.codes = request.codes.slice(0, 1); // all the others take the second branch
    }
    return request;
  }

  #startFrom(source) {
    const { column } = this;
    const { at, isBinary } = column[source];
    const sides = column.categories?.map((item) => (isBinary ? item.sides[source] : 0));
    const initialDraft = at
      ? { at }
      : isBinary && sides
        ? { codes: groupCodesBySide(column, sides) }
        : {};
    this.draft = column.own ? initialDraft : {}; // without a threshold, the server takes the column's best
    this.inputError = null;
    this.isUnchanged = source === "own";
    this.result = html("div", { id: "preview", "aria-live": "polite" });
    this.commit = html("div", { class: "buttons commit" });
    const toBest = () => {
      this.#startFrom("best");
      this.form.querySelector(".link").focus();
    };
    setChildren(
      this.form,
      html(
        "div",
        { class: "sides" },
        html("h4", {}, column.name),
        html("button", { type: "button", class: "link", onclick: toBest }, "Best split"),
      ),
      column.note && html("p", { class: "note" }, column.note),
      sides && makeCategoryBoxes(column, sides, (codes) => this.#updateDraft({ codes })),
      column.kind !== "category" && this.#makeThresholdControls(at ?? "", source === "best"),
      column.asksMissing && this.#makeMissingMenu(),
      this.result,
      this.commit,
    );
    this.#drawButtons();
    return this.#loadPreview();
  }

  #makeThresholdControls(at, isBest) {
    const { column } = this;
    const thresholds = column.chart?.captions ?? [];
    const isNumber = column.kind === "float" || column.kind === "integer";
    const asNumber = (text) => Number(text.replace(/%$/, "e-2"));
    const order = (text) => (isNumber ? asNumber(text) : text);
    const markNearest = (text) => {
      const after = thresholds.findIndex((threshold) => order(threshold) >= order(text));
      chart?.mark(after < 0 ? thresholds.length - 1 : after);
    };
    const oninput = () => {
      const inputText = field.value.trim();
      const { value } = isNumber ? parseValue(column, inputText) : { value: inputText };
      const isValid = inputText && value !== INVALID;
      if (isValid) markNearest(String(value));
      field.setAttribute("aria-invalid", !isValid);
      this.#updateDraft({ at: String(value) }, isValid ? null : "Type a threshold, such as 12.5.");
    };
    const toNotation = (text) => (column.notation === "," ? text?.replace(".", ",") : text);
    const field = html("input", { id: "at", value: toNotation(at), spellcheck: "false", oninput });
    const onDrag = (index) => {
      field.value = toNotation(thresholds[index]);
      field.removeAttribute("aria-invalid");
      this.#updateDraft({ at: thresholds[index] });
    };
    const chart = column.chart && makeLineChart(column.chart, 330, 150, onDrag);
    if (isBest && column.own && at) markNearest(at);
    return [chart, html("label", {}, `Cut at ${column.sign}`, field)];
  }

  #makeMissingMenu() {
    const onchange = ({ target }) =>
      this.#updateDraft({ missing: target.value ? +target.value : null });
    const choices = { "": "as is best", 0: "to the first branch", 1: "to the second branch" };
    if (this.column.own) choices[""] = "as they do now";
    const options = ["", 0, 1].map((value) => html("option", { value }, choices[value]));
    return html("label", {}, "Missing values go", html("select", { onchange }, options));
  }

  #updateDraft(changes, inputError = null) {
    Object.assign(this.draft, changes);
    Object.assign(this, { inputError, isUnchanged: false });
    this.#drawButtons();
    this.#loadPreview();
  }

  #drawButtons(isRejected = false) {
    const button = (action, text, kind) => {
      const disabled = this.inputError || (kind && (isRejected || this.isUnchanged)) ? "" : null;
      return html("button", { value: action, class: kind, disabled }, text);
    };
    const hadFocus = this.commit.contains(document.activeElement) && document.activeElement.value;
    const isMove = this.#action === "move";
    setChildren(
      this.commit,
      isMove && button("move", "Move, keep the rest", "primary"),
      isMove && button("split", "Split afresh"),
      !isMove &&
        button("split", this.node.children.length ? "Replace the split" : "Split", "primary"),
    );
    if (hadFocus) this.commit.querySelector(`[value=${hadFocus}]`)?.focus();
  }

  #loadPreview = coalesceCalls(async (isCurrent) => {
    const { column, result, inputError } = this;
    if (!column) return;
    result.setAttribute("aria-busy", true);
    const request = { version: this.editor.version, ...this.#makeRequest(this.#action) };
    const preview = inputError
      ? { refusal: inputError }
      : await fetchJson("preview", request).catch((error) => ({ refusal: error.message }));
    if (column !== this.column || result !== this.result) return;
    // While a drag goes on, a stale preview is better than none.
    setChildren(result, this.#renderPreview(preview)).setAttribute("aria-busy", !isCurrent());
    if (isCurrent()) this.#drawButtons(Boolean(preview.refusal));
  });

  #renderPreview({ branches = [], more, gain, scores, refusal }) {
    const { tree } = this.editor.view;
    const isShownChange = scores && !this.isUnchanged;
    return [
      branches.map((branch) =>
        html(
          "div",
          {
            class: "branch",
            style: `--colour: ${branch.colour}; --strip: ${makeClassGradient(branch, tree)}`,
          },
          html(
            "p",
            { class: "sides" },
            html("b", { title: branch.test }, branch.answer),
            html("span", { class: "count" }, branch.size),
          ),
          branch.rows > 0 && html("p", { class: "key" }, formatTargets(branch, tree)),
        ),
      ),
      more > 0 && html("p", { class: "note" }, `and ${more} more branches`),
      html(
        "p",
        { class: "effect" },
        gain && html("span", {}, html("b", {}, gain), " gain"),
        isShownChange && scores.map((item) => makeScore(item, "Before this edit")),
      ),
      refusal && html("p", { class: "problem" }, refusal),
    ];
  }
}

/** A branch's rows by class, or their mean. */
function formatTargets(branch, tree) {
  if (!tree.classes.length)
    return `${branch.headline} (${branch.evidence.replace(`, ${branch.size}`, "")})`;
  return branch.mix.map(([k, fraction, count]) => {
    const { name, colour } = tree.classes[k];
    return html(
      "span",
      {},
      makeSwatch(colour),
      `${name} ${count} (${Math.round(100 * fraction)}%)`,
    );
  });
}
