"""Replacements for scikit-learn's `LogisticRegression` and `LogisticRegressionCV`."""

from importlib.util import find_spec

if not find_spec("sklearn"):
    raise ImportError("this needs scikit-learn; install it with: pip install scikit-learn")

from jsoftmax.sklearn._classifier import SoftmaxClassifier
from jsoftmax.sklearn._cv import SoftmaxClassifierCV

__all__ = ["SoftmaxClassifier", "SoftmaxClassifierCV"]
