"""Entropy and its family. Every column is discrete here, and a missing value is one more value."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gaintree._util.forks import check_polars_usable
from gaintree._util.lazy_types import DataFrame
from gaintree._util.typing import Floats
from gaintree.measures.inputs import (
    compute_bits_per_unit,
    read_class_counts,
    read_discrete,
    read_distributions,
)
from gaintree.objectives import get_objective
from gaintree.objectives.base import compute_impurity_decrease, divide_or_zero
from gaintree.objectives.classification import Entropy, Gini, count_pairs, log2_or_zero

type Distribution = ArrayLike | Mapping[Any, float]


def entropy(
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    base: float = 2,
    *,
    counts: Distribution | None = None,
) -> float:
    """Compute the entropy H(Y) = −Σ p·log p, where p is each class's fraction of the rows.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.
    counts : array-like of shape (n_classes,) or dict, optional
        A count or probability per class, instead of `y`.

    Returns
    -------
    float
        The entropy, in bits for base 2.

    Examples
    --------
    >>> import gaintree as gt
    >>> gt.entropy(["ill", "ill", "well", "well"])
    1.0
    >>> round(gt.entropy(counts=[9, 5]), 3)
    0.94
    """
    return _compute_entropy(
        read_class_counts("entropy", y, sample_weight, counts)
    ) / compute_bits_per_unit(base)


def gini(
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    counts: Distribution | None = None,
) -> float:
    """Compute 1 − Σ p²: the probability that two rows, drawn with replacement, differ in class.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    counts : array-like of shape (n_classes,) or dict, optional
        A count or probability per class, instead of `y`.

    Returns
    -------
    float
        The Gini impurity.

    Examples
    --------
    >>> import gaintree as gt
    >>> gt.gini(["ill", "ill", "well", "well"])
    0.5
    >>> gt.gini(counts=[3, 1])
    0.375
    """
    return float(Gini.compute_count_impurities(read_class_counts("gini", y, sample_weight, counts)))


def conditional_entropy(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, base: float = 2
) -> float:
    """Compute H(Y|X) = Σ P(X=v)·H(Y|X=v): the entropy of `y` once `x` is known.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        A feature. Each distinct value, and a missing value, is a category.
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    float
        The conditional entropy, in bits for base 2.
    """
    _, after, _ = _compute_entropies(x, y, sample_weight)
    return after / compute_bits_per_unit(base)


def information_gain(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, base: float = 2
) -> float:
    """Compute H(Y) − H(Y|X), which is the mutual information of `x` and `y`.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        A feature. Each distinct value, and a missing value, is a category.
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    float
        The information gain, in bits for base 2.
    """
    before, after, _ = _compute_entropies(x, y, sample_weight)
    return float(compute_impurity_decrease(before, after)) / compute_bits_per_unit(base)


def split_information(
    x: ArrayLike, sample_weight: ArrayLike | None = None, base: float = 2
) -> float:
    """Compute H(X): how finely `x` divides the rows, whatever their classes.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        A feature. Each distinct value, and a missing value, is a category.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    float
        The split information, in bits for base 2.
    """
    (values,), weights = read_discrete(sample_weight, x=x)
    return _compute_entropy(np.bincount(values.codes, weights)) / compute_bits_per_unit(base)


def gain_ratio(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, base: float = 2
) -> float:
    """Compute the information gain divided by the split information.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        A feature. Each distinct value, and a missing value, is a category.
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    float
        The gain ratio, which does not depend on `base`; 0 if `x` is constant.
    """
    compute_bits_per_unit(base)
    before, after, split = _compute_entropies(x, y, sample_weight)
    return float(compute_impurity_decrease(before, after)) / split if split else 0.0


def specific_gain(
    x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, base: float = 2
) -> DataFrame:
    """Compute the gain from observing each value v of `x`: D(P(Y|X=v) ‖ P(Y)).

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        A feature. Each distinct value, and a missing value, is a category.
    y : array-like of shape (n_samples,)
        The class labels.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    polars.DataFrame
        `value` (null for a missing value), its `share` of the rows, and its `gain`. The mean of
        the gains, weighted by `share`, is the information gain.
    """
    import polars as pl

    check_polars_usable()
    (values, labels), weights = read_discrete(sample_weight, x=x, y=y)
    value, label, counts = count_pairs(values.codes, labels.codes, weights)
    totals = np.bincount(value, counts)
    prior = np.bincount(label, counts) / counts.sum()
    terms = _compute_divergence_terms(divide_or_zero(counts, totals[value]), prior[label])
    gains = np.maximum(np.bincount(value, terms), 0) / compute_bits_per_unit(base)
    frame = pl.DataFrame(
        {"value": values.list_distinct_values(), "share": totals / totals.sum(), "gain": gains}
    )
    return frame.filter(totals > 0)


def kl_divergence(p: Distribution, q: Distribution, base: float = 2) -> float:
    """Compute the Kullback-Leibler divergence D(p‖q) = Σ p·log(p/q).

    Parameters
    ----------
    p : array-like of shape (n_outcomes,) or dict
        Probabilities or counts, which are scaled to sum to 1.
    q : array-like of shape (n_outcomes,) or dict
        The reference distribution, likewise. Two dicts or pandas series are matched by key.
    base : float, default=2
        The base of the logarithm: 2 gives bits.

    Returns
    -------
    float
        The divergence, in bits for base 2. It is infinite if `q` is 0 where `p` is not.
    """
    unit = compute_bits_per_unit(base)
    actual, reference = read_distributions(p, q)
    if (reference[actual > 0] == 0).any():
        return np.inf
    return max(float(_compute_divergence_terms(actual, reference).sum()), 0.0) / unit


def _compute_entropies(x: Any, y: Any, sample_weight: Any) -> tuple[float, float, float]:
    """H(Y), H(Y|X) and H(X), in bits."""
    (values, labels), weights = read_discrete(sample_weight, x=x, y=y)
    totals = np.bincount(values.codes, weights)
    impurities = get_objective("entropy").compute_group_impurities(
        values.codes, labels.codes, weights
    )
    after = np.average(impurities, weights=totals)
    return (
        _compute_entropy(np.bincount(labels.codes, weights)),
        float(after),
        _compute_entropy(totals),
    )


def _compute_entropy(counts: Any) -> float:
    return float(Entropy.compute_count_impurities(counts))


def _compute_divergence_terms(p: Floats, q: Floats) -> Floats:
    return p * (log2_or_zero(p) - log2_or_zero(q))
