"""Replacements for scikit-learn's `LogisticRegression` and `LogisticRegressionCV`."""

from jsoftmax.io._extras import require

require("sklearn", "scikit-learn")

from jsoftmax.sklearn._classifier import SoftmaxClassifier  # noqa: E402
from jsoftmax.sklearn._cv import SoftmaxClassifierCV  # noqa: E402

__all__ = ["SoftmaxClassifier", "SoftmaxClassifierCV"]
