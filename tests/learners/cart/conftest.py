import pytest

from gaintree.learners.cart import histogram_splitter
from gaintree.splitting.histogram import binning


@pytest.fixture
def fit_with_histograms(monkeypatch):
    """A function that fits with few bins, and hands over only nodes of under so many rows."""

    def fit(model, *data, n_bins=4, min_histogram_rows=0, max_open_fraction=1):
        calls = []
        partition_words = histogram_splitter.partition_words
        with monkeypatch.context() as patch:
            patch.setattr(binning, "N_QUANTILES", n_bins)
            patch.setattr(binning, "SAMPLE_ROWS", 8 * n_bins)
            patch.setattr(histogram_splitter, "MIN_TABLE_ROWS", 0)
            patch.setattr(histogram_splitter, "MAX_OPEN_FRACTION", max_open_fraction)
            patch.setattr(
                histogram_splitter,
                "_is_small",
                lambda _, __, node: node[1] - node[0] < min_histogram_rows,
            )
            patch.setattr(
                histogram_splitter,
                "partition_words",
                lambda *args: calls.append(partition_words(*args)),
            )
            model.fit(*data)
        assert calls or max_open_fraction < 1
        return model

    return fit
