import base64
import itertools
import re
import xml.etree.ElementTree as ET

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyBboxPatch

import gaintree as gt
from gaintree.errors import DataError, SettingError
from gaintree.report.palette import get_class_colour
from gaintree.report.plots.tree_layout import compute_layout
from tests.report import samples
from tests.tables import load_bundled, load_public, make_random_table

pytestmark = pytest.mark.filterwarnings(
    "error::UserWarning:gaintree.report", "error::RuntimeWarning"
)


def list_texts(figure):
    """The text of a picture, as a viewer of its SVG gets it."""
    root = ET.fromstring(figure._repr_svg_())
    return [text.text for text in root.iter("{http://www.w3.org/2000/svg}text")]


def plot_all_kinds(model, X, y, feature):
    return [
        model.plot(),
        model.plot_importances(),
        model.plot_regions(X, y),
        gt.gain_curve(X[feature], y).plot(),
    ]


def test_plot_tree_shows_features_conditions_and_counts():
    shown = list_texts(gt.ID3Classifier().fit(*load_bundled("weather")).plot())
    assert {"outlook?", "14 rows", "sunny", "overcast", "100% yes", "4 of 4"} <= set(shown)
    assert len([text for text in shown if text.startswith("leaf ")]) == 5


def test_plot_tree_shows_leaf_numbers_and_missing_routes(penguins):
    model, X, _ = penguins
    shown = list_texts(model.plot())
    assert {t for t in shown if t.startswith("leaf ")} == {f"leaf {i}" for i in model.apply(X)}
    assert "or missing" in shown


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "model", [gt.TreeClassifier(prune="none"), gt.C45Classifier(prune="none")], ids=["cart", "c45"]
)
def test_layout_boxes_never_overlap(model, seed):
    tree = model.fit(*make_random_table(seed, 200, n_classes=3)).tree_
    for max_leaves in (4, 16, 30):
        cards = compute_layout(tree, max_leaves, None).cards
        boxes = [box for card in cards for box in (card.body, card.label) if box.lines]
        assert sum(not card.is_open for card in cards) <= max_leaves
        for a, b in itertools.combinations(boxes, 2):
            apart_across = abs(a.x - b.x) >= (a.width + b.width) / 2
            assert apart_across or abs(a.y - b.y) >= (a.height + b.height) / 2


@pytest.mark.parametrize("table", ["credit-g", "letter"])
def test_plot_tree_text_fits_boxes(table):
    figure = gt.TreeClassifier(prune="none", max_leaf_nodes=16).fit(*load_public(table)).plot()
    FigureCanvasAgg(figure).draw()
    (axes,) = figure.axes
    boxes = [p.get_window_extent() for p in axes.patches if isinstance(p, FancyBboxPatch)]
    for text in axes.texts:
        extent = text.get_window_extent()
        around = [box for box in boxes if box.overlaps(extent)] or [figure.bbox]
        assert all(box.x0 <= extent.x0 and extent.x1 <= box.x1 for box in around), text
    assert figure.get_figwidth() * 72 < 1200  # points, in which the text is 8 to 10 high


def test_plot_tree_counts_folded_leaves():
    model = gt.TreeClassifier(prune="none").fit(*make_random_table(0, 400))
    for options in ({"max_leaves": 6}, {"max_depth": 2}):
        shown = list_texts(model.plot(**options))
        folded = [int(text.split()[0]) for text in shown if re.fullmatch(r"\d+ leaves", text)]
        assert folded
        assert sum(folded) + sum(t.startswith("leaf ") for t in shown) == model.get_n_leaves()


def test_plot_tree_counts_omitted_root_branches():
    X, y = pl.DataFrame({"code": [f"c{i // 3}" for i in range(300)]}), np.arange(300) // 3 % 2
    assert {"85 more branches", "255 rows"} <= set(list_texts(gt.ID3Classifier().fit(X, y).plot()))


def test_plot_tree_edge_width_follows_row_count(penguins):
    model, *_ = penguins
    edges = [p for p in model.plot().axes[0].patches if isinstance(p, mpl.patches.PathPatch)]
    widths = [edge.get_linewidth() for edge in edges]
    assert np.corrcoef(widths, model.tree_.n_rows[1:])[0, 1] == pytest.approx(1)


def test_plots_escape_names():
    X, y = samples.make_markup_table()
    model = gt.TreeClassifier(prune="none").fit(X, y)
    for figure in plot_all_kinds(model, X, y, samples.MATHS):
        shown = " ".join(list_texts(figure))
        assert samples.MATHS in shown
        assert samples.BROKEN_MATHS in shown
    assert samples.MARKUP in list_texts(model.plot_regions(X, y))


def test_plots_have_glyphs_for_other_scripts(tmp_path):
    X, y = samples.make_multilingual_table()
    for figure in plot_all_kinds(gt.TreeClassifier(prune="none").fit(X, y), X, y, "العمر"):
        figure.savefig(tmp_path / "picture.png", dpi=30)  # a missing glyph warns
        assert "العمر" in " ".join(list_texts(figure))


@pytest.mark.parametrize("name", samples.make_extreme_tables())
def test_plots_handle_extreme_values(name):
    X, y = samples.make_extreme_tables()[name]
    model = gt.TreeClassifier(prune="none").fit(X, y)
    assert "x?" in list_texts(model.plot())
    assert "x" in " ".join(list_texts(model.plot_regions(X, y)))
    assert "4. Gain of splitting at t, in bits" in list_texts(gt.gain_curve(X["x"], y).plot())


def test_plots_format_date_axis():
    days = np.arange("2019-06-01", "2024-06-01", 30, dtype="datetime64[D]")
    (*_, gains) = gt.gain_curve(days, days > np.datetime64("2022-01-01")).plot().axes
    ticks = {label.get_text(): label.get_position()[0] for label in gains.get_xticklabels()}
    assert ticks["2022"] == np.datetime64("2022-01-01").astype(int)


def test_plots_handle_single_leaf():
    X, y = load_bundled("weather")
    model = gt.TreeClassifier(max_depth=0).fit(X, y)
    assert {"64% yes", "9 of 14", "leaf 0"} <= set(list_texts(model.plot()))
    assert "The tree is a single leaf: it tests no column." in list_texts(model.plot_importances())


def test_plot_tree_shows_regression_means():
    X, y = pl.DataFrame({"x": [1, 2, 3, 4], "z": [0, 0, 0, 1]}), [10.0, 10.0, 30.0, 30.0]
    model = gt.TreeRegressor(prune="none").fit(X, y)
    assert {"10.0", "30.0", "sd 0.0, 2 rows", "≥ 2.5"} <= set(list_texts(model.plot()))
    assert len(model.plot_regions(X, y).axes) == 2  # the second is the scale of colours


def test_plot_regions_colours_match_predictions():
    X, y = load_bundled("iris")
    X = X[:, [0, 2]]
    model = gt.TreeClassifier(prune="none").fit(X, y)
    mesh = model.plot_regions(X, y, X.columns).axes[0].collections[0]
    corners = mesh.get_coordinates()
    column = np.searchsorted(corners[0, :, 0], X[:, 0]) - 1
    row = np.searchsorted(corners[:, 0, 1], X[:, 1]) - 1
    shades = 1 - np.asarray(mesh.get_array())[row, column]
    hues = 1 - np.array([to_rgb(get_class_colour(k)) for k in range(3)])
    likeness = shades @ (hues / np.linalg.norm(hues, axis=1, keepdims=True)).T
    assert (model.classes_[likeness.argmax(axis=1)] == model.predict(X)).all()


def test_plot_gain_curve_of_age():
    X, y = load_public("adult")
    figure = gt.gain_curve(X["age"], y).plot()
    assert len(figure.axes) == 4
    assert "The best test is age >= 27.5, with gain 0.0740" in list_texts(figure)


def test_plot_pruning_curve_marks_chosen_size(penguins):
    model, X, y = penguins
    training, validation, marker, _ = model.plot_pruning_curve().axes[0].lines
    assert list(validation.get_ydata()) == model.pruning_curve_["validation_score"].to_list()
    assert marker.get_xdata()[0] == model.get_n_leaves()

    other = gt.C45Classifier().fit(X, y)
    training, *_ = other.plot_pruning_curve(X, y).axes[0].lines
    assert training.get_xdata()[-1] == other.get_n_leaves()
    assert training.get_ydata()[-1] == pytest.approx(other.score(X, y), abs=0.01)
    for rows in ((), (X[:100], y[:100])):
        with pytest.raises(DataError, match="rows that it learned from"):
            other.plot_pruning_curve(*rows)


def test_plot_importances_bars_match_values(penguins):
    model, *_ = penguins
    lengths = [bar.get_width() for bar in model.plot_importances().axes[0].patches]
    assert lengths == sorted(filter(None, model.feature_importances_), reverse=True)


@pytest.mark.parametrize(
    ("kind", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_save_is_reproducible_and_keeps_rcparams(tmp_path, kind, start):
    model = gt.ID3Classifier().fit(*load_bundled("weather"))
    before, paths = dict(mpl.rcParams.copy()), [tmp_path / f"{name}.{kind}" for name in "ab"]
    for path in paths:
        model.plot().save(path)
    assert paths[0].read_bytes().startswith(start)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert dict(mpl.rcParams.copy()) == before


def test_plots_reject_invalid_arguments(penguins, tmp_path):
    model, X, y = penguins
    with pytest.raises(SettingError, match=r"\.svg, \.png or \.pdf"):
        model.plot_importances().save(tmp_path / "tree.docx")
    with pytest.raises(SettingError, match="from 2 to 500"):
        model.plot(max_leaves=10**6)
    with pytest.raises(SettingError, match="two different columns"):
        model.plot_regions(X, y, "island")
    with pytest.raises(DataError, match="Did you mean 'island'"):
        model.plot_regions(X, y, ["iland", "sex"])


def test_notebook_repr_shows_tree_only_when_fitted(penguins):
    model, *_ = penguins
    for page in (model._repr_mimebundle_()["text/html"], model._repr_html_()):
        image = base64.b64decode(re.search(r'base64,([^"]+)', page)[1]).decode()
        assert "flipper_length_mm?" in image
    unfitted = gt.TreeClassifier()
    assert "sk-" in unfitted._repr_mimebundle_()["text/html"]
    assert "sk-" in unfitted._repr_html_()
