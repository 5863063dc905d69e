"""Types for public signatures whose modules are imported only when they are used.

The value of a `type` statement is evaluated on demand, so `inspect.signature` and `help` can show
these names without importing Polars, Matplotlib or ONNX.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.axes
    import numpy
    import onnx
    import polars
    import scipy.sparse
    import sklearn.pipeline

    import gaintree._util.typing
    import gaintree.editor.editor
    import gaintree.estimators.trees
    import gaintree.explain.split_explanation.render
    import gaintree.report.plots.figure
    import gaintree.schema
    import gaintree.stability.assessment
    import gaintree.stability.comparison

type Axes = matplotlib.axes.Axes
type DataFrame = polars.DataFrame
type ModelProto = onnx.ModelProto
type RandomState = numpy.random.RandomState | numpy.random.Generator
type Pipeline = sklearn.pipeline.Pipeline
type CsrMatrix = scipy.sparse.csr_matrix

type Category = gaintree.schema.Category
type FoldsLike = gaintree._util.typing.FoldsLike
type Editor[Estimator] = gaintree.editor.editor.Editor[Estimator]
type Picture = gaintree.report.plots.figure.Picture
type Stability = gaintree.stability.assessment.Stability
type ModelDifference = gaintree.stability.comparison.ModelDifference
type Working = gaintree.explain.split_explanation.render.Working
type BinaryTreeEstimator = (
    gaintree.estimators.trees.TreeClassifier | gaintree.estimators.trees.TreeRegressor
)
