import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gaintree as gt
from gaintree.table import make_table
from tests.tables import make_random_table

FORMS = {
    "polars": lambda X: X,
    "polars categorical": lambda X: X.cast({"text": pl.Categorical}),
    "polars enum": lambda X: X.cast({"text": pl.Enum([f"c{i}" for i in range(5)])}),
    "arrow": lambda X: X.to_arrow(),
    "arrow record batch": lambda X: X.to_arrow().combine_chunks().to_batches()[0],
    "arrow dictionary": lambda X: X.cast({"text": pl.Categorical}).to_arrow(),
    "pandas on arrow": lambda X: X.to_pandas(use_pyarrow_extension_array=True),
    "pandas nullable": lambda X: X.to_pandas(date_as_object=True, integer_object_nulls=True).astype(
        {
            "integer": "Int64",
            "large": "Int64",
            "flag": "boolean",
            "text": "string",
            "float": "Float64",
        }
    ),
    "pandas plain": lambda X: X.to_pandas(date_as_object=True, integer_object_nulls=True),
    "pandas category": lambda X: X.to_pandas(date_as_object=True, integer_object_nulls=True).astype(
        {"text": "category"}
    ),
    "dict of lists": lambda X: X.to_dict(as_series=False),
    "list of dicts": lambda X: X.to_dicts(),
    "list of rows": lambda X: X.rows(),
    "object array": lambda X: np.array(X.rows(), dtype=object),
}


@pytest.mark.parametrize("form", FORMS)
def test_tree_is_invariant_to_input_container(form):
    X, y = make_random_table(0, 200)
    reference = gt.TreeClassifier(prune="none").fit(X, y)
    model = gt.TreeClassifier(prune="none").fit(FORMS[form](X), y)
    assert [c.kind for c in model.tree_.schema.columns] == [
        c.kind for c in reference.tree_.schema.columns
    ]
    assert (model.apply(X) == reference.apply(X)).all()
    assert (reference.apply(FORMS[form](X)) == reference.apply(X)).all()


def test_fit_does_not_modify_input():
    rng = np.random.default_rng(0)
    X, y, w = rng.normal(size=(50, 3)), rng.normal(size=50), rng.random(50)
    before = [X.copy(), y.copy(), w.copy()]
    gt.TreeRegressor().fit(X, y, w).predict(X)
    for array, copy in zip((X, y, w), before, strict=True):
        assert array.flags.writeable
        assert (array == copy).all()


def test_predict_matches_columns_by_name():
    model = gt.TreeClassifier(prune="none").fit({"idle": [1, 1], "x": [0, 1]}, ["a", "b"])
    assert model.predict(pd.DataFrame({"extra": ["p", "q"], "x": [1, 0]})).tolist() == ["b", "a"]
    assert model.feature_names_in_.tolist() == ["idle", "x"]


@pytest.mark.parametrize(
    "y",
    [
        np.array([7, -3], np.int8),
        np.array([True, False]),
        np.array(["b", "a"]),
        np.array([2.0, 1.0]),
        np.array([b"y", b"n"]),
    ],
    ids=str,
)
def test_predict_preserves_label_dtype(y):
    model = gt.TreeClassifier(prune="none").fit([[0], [1]], y)
    assert model.predict([[0], [1]]).dtype == y.dtype
    assert model.predict([[0], [1]]).tolist() == y.tolist()
    assert model.classes_.tolist() == sorted(y)


def test_declared_order_breaks_ties_but_classes_stay_sorted():
    y = pd.Series(pd.Categorical(["a", "z"], categories=["unused", "z", "a"]))
    model = gt.TreeClassifier(prune="none").fit([[0], [0]], y)
    assert model.classes_.tolist() == ["a", "z"]
    assert model.predict([[0]]).tolist() == ["z"]


def test_categorical_features_match_any_number_format():
    X, y = {"zip": [10, 20, 30, 30]}, list("abaa")
    model = gt.TreeClassifier(prune="none", categorical_features=["zip"]).fit(X, y)
    assert model.get_n_leaves() == 2
    for cells in ([20, 10], [20.0, np.nan], ["20", "30"]):
        assert model.predict({"zip": cells}).tolist() == ["b", "a"]


def test_timestamps_compare_as_instants():
    noon = pd.Series(pd.date_range("2024-01-01 12:00", periods=4, freq="h", tz="Europe/Paris"))
    model = gt.TreeClassifier(prune="none").fit({"t": noon}, list("aabb"))
    assert model.predict({"t": noon.dt.tz_convert("Asia/Tokyo")}).tolist() == list("aabb")
    with pytest.raises(gt.GaintreeError, match="time zone"):
        model.predict({"t": noon.dt.tz_localize(None)})


def test_categorical_features_rejects_timestamps():
    with pytest.raises(gt.GaintreeError, match="'t', which holds timestamps"):
        make_table({"t": [dt.datetime(2024, 1, 1)]}, [0], categorical_features=["t"])


def test_decimals_are_numbers():
    X = pl.DataFrame({"price": [Decimal("1.10"), None, Decimal("2.25")]})
    np.testing.assert_array_equal(make_table(X, [0, 1, 0]).column(0).data, [1.1, np.nan, 2.25])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), []), "no rows"),
        (([[1], [2]], [0]), "2 rows but y has 1"),
        (([[1, 2], [3]], [0, 1]), "Row 1 has 1 values"),
        (({"a": [1], "b": [1, 2]}, [0]), "'a' has 1 values"),
        (([[1], [2]], ["a", None]), "missing .* row 1"),
        (([[1], [2]], [0.5, 1.5]), "continuous.*TreeRegressor"),
        (({"age": [1, "n/a"]}, [0, 1]), "'age' mixes types: .*'n/a' in row 1"),
        (({"wait": [dt.timedelta(1)]}, [0]), "'wait' holds"),
        ((pd.DataFrame([[1, 2]], columns=["a", "a"]), [0]), "own name"),
        ((pl.LazyFrame({"a": [1]}), [0]), "Collect"),
        (([[1], [2]], [0, 1], [1, -1]), "weight of row 1"),
        (([[1], [2]], [0, 1], [np.nan, 1]), "weight of row 0"),
        (([[1], [2]], [0, 1], [0, 0]), "weight is zero"),
        (([[1], [2]], [0, 1], [1]), "one weight per row"),
    ],
)
def test_fit_raises_on_invalid_input(arguments, message):
    with pytest.raises(gt.GaintreeError, match=message):
        gt.TreeClassifier().fit(*arguments)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"Age": [3]}, "lacks: 'age'. Did you mean 'Age'"),
        ({"age": ["3", "old"]}, "'age'.*'old' in row 1"),
        ([[1, 2]], "2 features"),
    ],
)
def test_predict_raises_on_invalid_input(X, message):
    model = gt.TreeClassifier(prune="none").fit({"age": [1, 9]}, [0, 1])
    with pytest.raises(gt.GaintreeError, match=message):
        model.predict(X)


@pytest.mark.parametrize(
    "setting",
    [
        {"criterion": "entrpy"},
        {"criterion": "squared_error"},
        {"max_depth": -1},
        {"max_depth": 2.5},
        {"min_samples_leaf": 0},
        {"min_samples_split": 1},
        {"max_purity": 2},
        {"prune": True},
        {"ccp_alpha": np.nan},
        {"cv": 1},
        {"n_jobs": 0},
        {"lookahead": 3},
        {"class_weight": {"c": 2}},
        {"categorical_features": ["nope"]},
        {"random_state": "seed"},
    ],
    ids=str,
)
def test_fit_raises_on_invalid_params(setting):
    with pytest.raises(gt.GaintreeError, match=next(iter(setting))):
        gt.TreeClassifier(**setting).fit([[1], [2]], ["a", "b"])


def test_column_name_is_not_a_pattern():
    X = pl.DataFrame({"^a$": ["u", "v", None], "^b$": [1, None, 3], "*": ["p", "q", "p"]})
    columns = make_table(X, [0, 1, 0]).schema.columns
    assert [(c.name, c.has_missing) for c in columns] == [
        ("^a$", True),
        ("^b$", True),
        ("*", False),
    ]


@pytest.mark.parametrize("labels", [["a", 1], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])])
def test_predict_matches_non_string_labels(labels):
    X = pd.DataFrame([[0, 1], [1, 0]], columns=labels)
    model = gt.TreeClassifier(prune="none").fit(X, ["no", "yes"])
    assert model.predict(X.iloc[:, ::-1]).tolist() == ["no", "yes"]


def test_pandas_timestamp_categorical_is_timestamp():
    X = pd.DataFrame({"at": pd.to_datetime(["2024-01-01 10:30", "2024-01-02 10:30", None])})
    model = gt.TreeClassifier(prune="none").fit(X.astype("category"), list("abc"))
    assert model.predict(X).tolist() == list("abc")


def test_bare_categorical_keeps_declared_order():
    table = make_table({"x": pd.Categorical([3, 1], categories=[3, 2, 1])}, [0, 1])
    assert table.schema.columns[0].categories == (3, 2, 1)
