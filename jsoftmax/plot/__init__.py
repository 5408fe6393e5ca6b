"""Pictures of models, evaluations and sweeps.

Each plot draws on `ax`, or on a new pyplot figure of a fitting size, and returns the axes.
matplotlib is imported on first use.
"""

from jsoftmax.plot._canvas import check_path, save
from jsoftmax.plot._curves import coefficient_path, convergence, sweep
from jsoftmax.plot._scores import confusion, reliability
from jsoftmax.plot._weights import weights

__all__ = [
    "check_path",
    "coefficient_path",
    "confusion",
    "convergence",
    "reliability",
    "save",
    "sweep",
    "weights",
]
