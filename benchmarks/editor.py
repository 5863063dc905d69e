"""How long a click on a node of `gaintree edit` takes to show its candidates.

    python -m benchmarks.editor [ROWS]

Needs Debian's chromium, and GAINTREE_TABLES naming the directory of public tables. ROWS shortens
the tables, for a quick trial that publishes nothing.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.publish import describe_machine, format_table, publish_section
from benchmarks.speed.tables import make_class_table
from tests.editor.serving import serve_editor
from tests.report.browsing import launch_chromium
from tests.tables import load_public

HEADER = ["table", "candidates at the root", "at a child", "with the split's form and preview"]
SETTLED = "body:not(.busy) #preview[aria-busy=false]"

CLICK = """async ([node, settled]) => {
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const start = performance.now();
  const secondsUntil = async (selector) => {
    do await painted(); while (!document.querySelector(selector));
    return (performance.now() - start) / 1000;
  };
  document.querySelector(`[data-node="${node}"]`).click();
  return [await secondsUntil("#candidates:not([inert]) .ranking"), await secondsUntil(settled)];
}"""


def measure_clicks(page) -> list[str]:
    """The root is split, and each node is then clicked for the first time since that edit."""
    page.wait_for_selector(SETTLED)
    for node, n_leaves in [(0, 2), (2, 3)]:
        page.click(f'[data-node="{node}"] b')
        page.click("#grow-level")
        page.wait_for_selector(f"#size:has-text('{n_leaves} leaves')")
        page.wait_for_selector(SETTLED)
    root, child = (page.evaluate(CLICK, [node, SETTLED]) for node in (0, 1))
    return [f"{seconds:.2f} s" for seconds in (root[0], child[0], root[1])]


def generate_tables(n_rows: int | None):
    X, y = load_public("adult")
    yield "adult", X.with_columns(y=y)[:n_rows]
    X, y, _ = make_class_table(n_rows or 1_000_000)
    yield "random numbers", pl.DataFrame(X).with_columns(y=y)


def main(n_rows: int | None) -> None:
    rows = []
    with launch_chromium() as browser, tempfile.TemporaryDirectory() as directory:
        for name, table in generate_tables(n_rows):
            data, model = Path(directory, f"{name}.parquet"), Path(directory, f"{name}.json")
            table.write_parquet(data)
            with serve_editor(data, "-t", "y", "-o", model) as address, browser.new_page() as page:
                page.set_default_timeout(120_000)
                page.goto(address)
                rows.append([f"{name}, {len(table):,} × {table.width - 1}", *measure_clicks(page)])
        caption = f"{describe_machine()}; headless Chromium {browser.version}."
    results = f"{format_table(HEADER, rows)}\n\n{caption}"
    if n_rows:
        print(results)
    else:
        publish_section("docs/performance.md", "editor", results)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
