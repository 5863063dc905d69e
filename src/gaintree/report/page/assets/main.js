// Unpacks the report's data and connects its parts.

import { makeLineChart } from "./chart.js";
import { byId, clamp, setChildren, switchTheme } from "./dom.js";
import { setUpForm } from "./form.js";
import { getNodeFromUrl } from "./links.js";
import { scrollToReason, showExplanation } from "./panel.js";
import { setUpRules } from "./rules.js";
import { TreeView } from "./tree.js";

async function decompressJson(encoded) {
  const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

const report = await decompressJson(byId("data").textContent);
const view = new TreeView(report, (node) => showExplanation(node, report), scrollToReason);
byId("theme").addEventListener("click", switchTheme);
setUpForm(report, view);
view.reset();
setUpRules(report, view);
if (report.sizeCurve) {
  const width = clamp(byId("size-curve").clientWidth, 320, 640);
  setChildren(byId("size-curve"), makeLineChart(report.sizeCurve, width, 280));
}
report.curves.forEach((chart, index) =>
  setChildren(byId(`curve-${index}`), makeLineChart(chart, 340, 250)),
);

function selectNodeFromUrl() {
  const node = getNodeFromUrl(view);
  if (node) view.visit(node);
}
addEventListener("hashchange", selectNodeFromUrl);
selectNodeFromUrl();
