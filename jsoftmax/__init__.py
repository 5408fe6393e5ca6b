"""Softmax (multinomial logistic) regression in JAX.

Each name is imported on first use, so reading data or predicting never waits for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jsoftmax import _fork  # noqa: F401  # now, so that it sees every fork

if TYPE_CHECKING:
    from jsoftmax._duality_gap import duality_gap as duality_gap
    from jsoftmax._evaluation import Evaluation as Evaluation
    from jsoftmax._evaluation import evaluate as evaluate
    from jsoftmax._fit import fit as fit
    from jsoftmax._gradient_check import GradientCheck as GradientCheck
    from jsoftmax._gradient_check import check_gradient as check_gradient
    from jsoftmax._model import Model as Model
    from jsoftmax._pure import Params as Params
    from jsoftmax._pure import grad as grad
    from jsoftmax._pure import loss as loss
    from jsoftmax._pure import loss_and_grad as loss_and_grad
    from jsoftmax._pure import predict as predict
    from jsoftmax._pure import predict_proba as predict_proba
    from jsoftmax._solve import Solution as Solution
    from jsoftmax._solve import solve as solve
    from jsoftmax._status import ConvergenceWarning as ConvergenceWarning
    from jsoftmax._status import Status as Status
    from jsoftmax._storage import load as load
    from jsoftmax._storage import save as save
    from jsoftmax._sweep import sweep as sweep
    from jsoftmax._sweep_result import SweepResult as SweepResult
    from jsoftmax.io import SAMPLE as SAMPLE
    from jsoftmax.io import Dataset as Dataset
    from jsoftmax.io import Schema as Schema
    from jsoftmax.io import load_dataset as load_dataset
    from jsoftmax.io import load_idx as load_idx
    from jsoftmax.io import read_blocks as read_blocks
    from jsoftmax.io import save_idx as save_idx

__version__ = "0.3.0"

_EXPORTS = {
    "_duality_gap": ["duality_gap"],
    "_evaluation": ["Evaluation", "evaluate"],
    "_fit": ["fit"],
    "_gradient_check": ["GradientCheck", "check_gradient"],
    "_model": ["Model"],
    "_pure": ["Params", "grad", "loss", "loss_and_grad", "predict", "predict_proba"],
    "_solve": ["Solution", "solve"],
    "_status": ["ConvergenceWarning", "Status"],
    "_storage": ["load", "save"],
    "_sweep": ["sweep"],
    "_sweep_result": ["SweepResult"],
    "io": ["SAMPLE", "Dataset", "Schema", "load_dataset", "load_idx", "read_blocks", "save_idx"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
