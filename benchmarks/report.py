"""How long the report takes to write and to open, and how large it is.

    python -m benchmarks.report [ROWS]

Needs Debian's chromium, and GAINTREE_TABLES naming the directory of public tables. ROWS shortens
the table, for a quick trial that publishes nothing.
"""

import sys
import tempfile
import timeit
from pathlib import Path

import gaintree as gt
from benchmarks.publish import describe_machine, format_table, publish_section
from tests.report.browsing import launch_chromium, load_page
from tests.tables import load_public

MODELS = {
    "`TreeClassifier()`": gt.TreeClassifier(),
    "`C45Classifier()`": gt.C45Classifier(),
    "5,000 leaves, unpruned": gt.TreeClassifier(prune="none", max_leaf_nodes=5000),
}
HEADER = ["model of adult", "leaves", "written in", "size", "opens in", "unfolds wholly in"]

UNFOLD = """async () => {
  const start = performance.now();
  document.querySelector("#unfold").click();
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return (performance.now() - start) / 1000;
}"""


def measure_report(model, X, y, page, path: Path) -> list[str]:
    """Each time is the better of two, so that it leaves out loading the compiled kernels."""
    model.fit(X, y)
    writing = min(timeit.repeat(lambda: model.report(X, y, path), number=1, repeat=2))
    opening = min(timeit.repeat(lambda: load_page(page, path), number=1, repeat=2))
    return [
        f"{model.get_n_leaves():,}",
        f"{writing:.1f} s",
        f"{path.stat().st_size / 1e6:.2f} MB",
        f"{opening:.2f} s",
        f"{page.evaluate(UNFOLD):.2f} s",
    ]


def main(n_rows: int | None) -> None:
    X, y = (part[:n_rows] for part in load_public("adult"))
    with launch_chromium() as browser, tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "report.html")
        rows = []
        for name, model in MODELS.items():
            with browser.new_page() as page:
                rows.append([name, *measure_report(model, X, y, page, path)])
        caption = f"{len(y):,} rows; {describe_machine()}; headless Chromium {browser.version}."
    results = f"{format_table(HEADER, rows)}\n\n{caption}"
    if n_rows:
        print(results)
    else:
        publish_section("docs/performance.md", "report", results)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else None)
