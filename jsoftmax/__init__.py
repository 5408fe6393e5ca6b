"""Softmax (multinomial logistic) regression in JAX.

Each name is imported on first use, so reading data or predicting never waits for JAX.
"""

from jsoftmax import _fork  # noqa: F401  # now, so that it sees every fork
lazy import jsoftmax.io as io  # noqa: F401
lazy import jsoftmax.plot as plot  # noqa: F401
lazy from jsoftmax._api.duality_gap import duality_gap
lazy from jsoftmax._api.fit import fit
lazy from jsoftmax._api.gradient_check import GradientCheck, check_gradient
lazy from jsoftmax._api.solve import solve
lazy from jsoftmax._api.summary import summary
lazy from jsoftmax._api.sweep import sweep
lazy from jsoftmax._model.evaluation import Evaluation, evaluate
lazy from jsoftmax._model.model import Model
lazy from jsoftmax._model.status import ConvergenceWarning, Status
lazy from jsoftmax._model.storage import load, save
lazy from jsoftmax._model.summary import Summary
lazy from jsoftmax._objective.functions import (
    Params,
    grad,
    loss,
    loss_and_grad,
    predict,
    predict_proba,
)
lazy from jsoftmax._selection.result import SweepResult
lazy from jsoftmax._solver.solve import Solution
lazy from jsoftmax.io import SAMPLE, Dataset, Schema, load_dataset, load_idx, read_blocks, save_idx

__version__ = "0.3.0"

__all__ = [
    "SAMPLE",
    "ConvergenceWarning",
    "Dataset",
    "Evaluation",
    "GradientCheck",
    "Model",
    "Params",
    "Schema",
    "Solution",
    "Status",
    "Summary",
    "SweepResult",
    "check_gradient",
    "duality_gap",
    "evaluate",
    "fit",
    "grad",
    "load",
    "load_dataset",
    "load_idx",
    "loss",
    "loss_and_grad",
    "predict",
    "predict_proba",
    "read_blocks",
    "save",
    "save_idx",
    "solve",
    "summary",
    "sweep",
]
