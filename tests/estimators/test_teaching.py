"""Small things for a lesson: the bundled tables, Gini, node numbers, and two trees in a figure."""

import re

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import gaintree as gt


@pytest.fixture(scope="module")
def weather():
    frame = gt.example_table("weather")
    return frame[:, :-1], frame[:, -1]


def test_gini_matches_textbook(weather):
    assert gt.gini(weather[1]) == pytest.approx(1 - (9 / 14) ** 2 - (5 / 14) ** 2)
    assert gt.gini(["yes", "no"], [9, 5]) == pytest.approx(gt.gini(weather[1]))


def test_example_table_raises_on_unknown_name():
    with pytest.raises(gt.GaintreeError, match="penguins"):
        gt.example_table("penguin")


def test_to_text_and_plot_number_every_node(weather):
    model = gt.ID3Classifier().fit(*weather)
    drawn = " ".join(text.get_text() for text in model.plot().axes[0].texts)
    for shown in (model.to_text(numbered=True), drawn):
        numbers = re.findall(r"(?:node|leaf) (\d+)", shown)
        assert sorted(map(int, numbers)) == list(range(model.tree_.n_nodes))


def test_plot_draws_only_on_given_axes(weather):
    figure = FigureCanvasAgg(Figure((6, 3), layout="constrained")).figure
    for ax, title in zip(figure.subplots(1, 2), ["$one$", "two"], strict=True):
        assert gt.ID3Classifier().fit(*weather).plot(ax=ax, title=title) is figure
        assert title in [text.get_text() for text in ax.texts]
    figure.canvas.draw()
    for ax in figure.axes:
        corners = [point for text in ax.texts for point in text.get_window_extent().corners()]
        assert all(ax.bbox.contains(*point) for point in corners)
