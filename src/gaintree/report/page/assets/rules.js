// The table of rules: sorted by any column, filtered by words, and shown a part at a time.

import { byId, setChildren, html, formatPercent, makeSwatch } from "./dom.js";
import { makeLeafLink } from "./links.js";
import { makeDisclosure } from "./panel.js";
import { getPath } from "./tree.js";

const INITIAL_RULE_COUNT = 20;
const MAX_PRINTED_RULES = 500;

export function setUpRules(report, view) {
  const headings = [...byId("rule-table").querySelectorAll("th")];
  const collator = new Intl.Collator(undefined, { numeric: true });
  let [key, direction, limit] = ["rows", -1, INITIAL_RULE_COUNT];

  for (const rule of report.rules) rule.lists = getFullCategoryLists(report.nodes[rule.leaf]);
  const getSearchText = (rule) =>
    toAsciiOperators([rule.rule, rule.prediction, ...rule.lists, `leaf ${rule.leaf}`].join(" "));

  const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b);
  const compareBy = (name, a, b) => compare(a.order[name] ?? a[name], b.order[name] ?? b[name]);
  const draw = (maxRows = limit) => {
    const query = byId("rule-filter").value.trim();
    const terms = parseSearchTerms(toAsciiOperators(query));
    const matches = report.rules
      .filter((rule) => terms.every((term) => term.test(getSearchText(rule))))
      .sort((a, b) => direction * compareBy(key, a, b) || compareBy("rows", b, a));
    const shown = matches.slice(0, maxRows);
    setChildren(
      byId("rule-rows"),
      shown.map((rule) => makeRuleRow(rule, report, view)),
    );
    const [nShown, nMatches, nAll] = [shown, matches, report.rules].map((rules) =>
      rules.length.toLocaleString("en"),
    );
    const verb = matches.length === 1 ? "matches" : "match";
    setChildren(
      byId("rule-count"),
      query && `${nMatches} of ${nAll} rules ${verb} “${query}”. `,
      nShown !== nMatches && `Showing ${nShown} of ${nMatches} rules.`,
    );
    byId("more-rules").hidden = shown.length === matches.length;
    for (const heading of headings) {
      const order = direction > 0 ? "ascending" : "descending";
      heading.setAttribute("aria-sort", heading.dataset.key === key ? order : "none");
    }
  };

  for (const heading of headings) {
    heading.querySelector("button").addEventListener("click", () => {
      direction = heading.dataset.key === key ? -direction : Number(heading.dataset.first);
      key = heading.dataset.key;
      draw();
    });
  }
  byId("rule-filter").addEventListener("input", () => draw());
  byId("more-rules").addEventListener("click", () => draw((limit *= 5)));
  addEventListener("beforeprint", () => draw(Math.max(limit, MAX_PRINTED_RULES)));
  addEventListener("afterprint", () => draw());
  draw();
}

/** The tests on the way to a leaf whose lists of categories its rule cuts short. */
const getFullCategoryLists = (leaf) => getPath(leaf).flatMap((step) => step.wholeTest ?? []);

const toAsciiOperators = (text) =>
  text.replaceAll("≥", ">=").replaceAll("≤", "<=").replaceAll("≠", "!=");

/** A pattern for each word or "quoted phrase". It starts a word, so `male` finds no `female`. */
function parseSearchTerms(query) {
  return [...query.matchAll(/"([^"]+)"|leaf \d+|[^\s"]+/gi)].map(([word, phrase = word]) => {
    if (/^leaf \d+$/i.test(phrase)) return new RegExp(`${phrase}$`, "i");
    const start = /^[a-z\d]/i.test(phrase) ? "(?<![a-z\\d])" : "";
    return new RegExp(start + phrase.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  });
}

function makeRuleRow(rule, report, view) {
  const leaf = report.nodes[rule.leaf];
  const [low, middle, high] = rule.whisker?.map(formatPercent) ?? [];
  const style = `--low: ${low}; --middle: ${middle}; --high: ${high}; --colour: ${leaf.colour}`;
  const interval = html("span", { class: "note" }, rule.interval);
  const cells = [
    makeLeafLink(leaf, view),
    // Each test is kept on one line where it fits.
    [
      rule.rule
        .split(" and ")
        .map((test, i) => [" ", html("span", {}, i > 0 && html("b", {}, "and "), test)]),
      rule.byHand.length > 0 && [" ", html("mark", {}, `by hand: ${rule.byHand.join(", ")}`)],
      rule.lists.length > 0 && makeDisclosure("The whole lists", rule.lists.join("; ")),
    ],
    html(
      "span",
      { class: "prediction" },
      makeSwatch(leaf.colour),
      rule.prediction,
      !report.classes.length && [" ", interval],
    ),
    rule.rows,
    report.classes.length ? [html("b", {}, rule.rate), " ", interval] : rule.rate,
  ];
  if (rule.whisker) cells.at(-1).push(html("i", { class: "whisker", style }));
  return html(
    "tr",
    {},
    cells.map((cell) => html("td", {}, cell)),
  );
}
