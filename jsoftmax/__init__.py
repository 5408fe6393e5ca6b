"""Softmax (multinomial logistic) regression in JAX.

Each name is imported on first use, so reading data or predicting never waits for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jsoftmax import _fork  # noqa: F401  # now, so that it sees every fork

if TYPE_CHECKING:
    from jsoftmax import io, plot  # noqa: F401
    from jsoftmax._api.duality_gap import duality_gap as duality_gap
    from jsoftmax._api.fit import fit as fit
    from jsoftmax._api.gradient_check import GradientCheck as GradientCheck
    from jsoftmax._api.gradient_check import check_gradient as check_gradient
    from jsoftmax._api.solve import solve as solve
    from jsoftmax._api.summary import summary as summary
    from jsoftmax._api.sweep import sweep as sweep
    from jsoftmax._model.evaluation import Evaluation as Evaluation
    from jsoftmax._model.evaluation import evaluate as evaluate
    from jsoftmax._model.model import Model as Model
    from jsoftmax._model.onnx import export_onnx as export_onnx
    from jsoftmax._model.status import ConvergenceWarning as ConvergenceWarning
    from jsoftmax._model.status import Status as Status
    from jsoftmax._model.storage import load as load
    from jsoftmax._model.storage import save as save
    from jsoftmax._model.summary import Summary as Summary
    from jsoftmax._objective.functions import Params as Params
    from jsoftmax._objective.functions import grad as grad
    from jsoftmax._objective.functions import loss as loss
    from jsoftmax._objective.functions import loss_and_grad as loss_and_grad
    from jsoftmax._objective.functions import predict as predict
    from jsoftmax._objective.functions import predict_proba as predict_proba
    from jsoftmax._selection.result import SweepResult as SweepResult
    from jsoftmax._solver.solve import Solution as Solution
    from jsoftmax.io import SAMPLE as SAMPLE
    from jsoftmax.io import Dataset as Dataset
    from jsoftmax.io import Schema as Schema
    from jsoftmax.io import load_dataset as load_dataset
    from jsoftmax.io import load_idx as load_idx
    from jsoftmax.io import read_blocks as read_blocks
    from jsoftmax.io import save_idx as save_idx

__version__ = "0.3.0"

_EXPORTS = {
    "_api.duality_gap": ["duality_gap"],
    "_model.evaluation": ["Evaluation", "evaluate"],
    "_api.fit": ["fit"],
    "_api.gradient_check": ["GradientCheck", "check_gradient"],
    "_model.model": ["Model"],
    "_objective.functions": ["Params", "grad", "loss", "loss_and_grad", "predict", "predict_proba"],
    "_api.solve": ["solve"],
    "_solver.solve": ["Solution"],
    "_model.status": ["ConvergenceWarning", "Status"],
    "_model.storage": ["load", "save"],
    "_model.onnx": ["export_onnx"],
    "_api.summary": ["summary"],
    "_model.summary": ["Summary"],
    "_api.sweep": ["sweep"],
    "_selection.result": ["SweepResult"],
    "io": ["SAMPLE", "Dataset", "Schema", "load_dataset", "load_idx", "read_blocks", "save_idx"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("io", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
