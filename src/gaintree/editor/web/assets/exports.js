// The export dialog: the tree as a report, as SQL, or as Python.

import { byId, html } from "../page/dom.js";
import { fetchResponse } from "./api.js";

export function setUpExports(fileName) {
  const stem = fileName.replace(/\.[^.]*$/, "");
  const withStatus = (task, successMessage) => async (event) => {
    event.preventDefault();
    byId("export-status").textContent = "Working…";
    const failure = await task().catch((error) => error.message);
    byId("export-status").textContent = failure ?? successMessage;
  };
  const loadScript = async () => {
    byId("script").textContent = await (await fetchResponse("script")).text();
  };
  const open = async () => {
    byId("script").textContent = "";
    byId("export").showModal();
    await loadScript();
  };
  const copy = async () => {
    if (!byId("script").textContent) await loadScript();
    await navigator.clipboard.writeText(byId("script").textContent);
  };
  const getSql = () =>
    download(`sql?${new URLSearchParams(new FormData(byId("sql")))}`, `${stem}.sql`);
  const getReport = () => download("report", `${stem}.html`);
  byId("open-export").addEventListener("click", withStatus(open, ""));
  byId("copy-script").addEventListener("click", withStatus(copy, "Copied."));
  byId("sql").addEventListener("submit", withStatus(getSql, "The SQL is in your downloads."));
  byId("get-report").addEventListener(
    "click",
    withStatus(getReport, "The report is in your downloads."),
  );
}

async function download(url, name) {
  const href = URL.createObjectURL(await (await fetchResponse(url)).blob());
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
