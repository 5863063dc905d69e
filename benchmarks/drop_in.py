"""The drop-in against scikit-learn's own trees, and against `TreeClassifier`.

python -m benchmarks.drop_in [ROW ...]

The rows are large, iris, adaboost and sparse. adaboost needs GAINTREE_TABLES.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.publish import describe_machine, format_table, publish_section
from benchmarks.speed.runner import Runner

GINI = {"criterion": "gini"}
# What is fitted, the table, the peer, and the settings.
ROWS = {
    "large": ("1M × 20, fully grown", "1M", "gaintree", GINI),
    "iris": ("iris", "iris", "scikit-learn", GINI),
    "adaboost": (
        "200 rounds of AdaBoost on adult",
        "adult one-hot",
        "scikit-learn",
        {**GINI, "max_depth": 1, "rounds": 200},
    ),
    "sparse": (
        "100,000 × 20,000, 0.1% filled, depth 30",
        "sparse",
        "scikit-learn",
        {**GINI, "max_depth": 30},
    ),
}
HEADER = ["fit", "drop-in", "against", "its time", "faster by", "memory", "its memory"]


def compare_fits(runner, title, table, peer, settings):
    if peer == "gaintree":  # the warm-up's fewer rows do not reach every kernel
        runner.run_measurement("fit", peer, table, settings)
    drop_in_fit, peer_fit = (
        runner.run_measurement("fit", library, table, settings) for library in ("drop-in", peer)
    )
    return [
        title,
        f"{drop_in_fit['seconds']:.3g} s",
        "`TreeClassifier`" if peer == "gaintree" else peer,
        f"{peer_fit['seconds']:.3g} s",
        f"{peer_fit['seconds'] / drop_in_fit['seconds']:.3g}×",
        *(f"{fit['bytes'] / 1e6:,.0f} MB" for fit in (drop_in_fit, peer_fit)),
    ]


def main():
    with tempfile.TemporaryDirectory() as directory:
        runner = Runner(Path(directory))
        rows = [compare_fits(runner, *ROWS[name]) for name in sys.argv[1:] or ROWS]
    results = f"{format_table(HEADER, rows)}\n\nOn {describe_machine()}."
    if sys.argv[1:]:
        print(results)
    else:
        publish_section("docs/performance.md", "drop-in", results)


if __name__ == "__main__":
    main()
