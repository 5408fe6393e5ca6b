"""Warm starts along the path of solutions."""

from __future__ import annotations

import numpy as np

from jsoftmax._model.model import Model, stacked


def warm_start(solved: list[Model], lam: float) -> np.ndarray:
    """A guess at the parameters for `lam`, from a polynomial in log λ through nearby solutions."""

    def log(lam: float) -> float:
        return float(np.log(max(lam, 1e-300)))

    nearest, *others = sorted(solved, key=lambda model: abs(log(model.lam) - log(lam)))
    reach = abs(log(nearest.lam) - log(lam))
    nodes = [nearest]
    for model in others if reach < np.log(30) else ():
        # Nodes much closer to each other than to `lam` would magnify their own small errors.
        spacing = min(abs(log(model.lam) - log(node.lam)) for node in nodes)
        if len(nodes) < 3 and model.converged and max(reach / 3, 0.3) < spacing < np.log(30):
            nodes.append(model)

    guess = np.zeros((len(nearest.coef), nearest.coef.shape[1] + 1))
    for node in nodes:
        rest = np.array([log(other.lam) for other in nodes if other is not node])
        weight = np.prod((log(lam) - rest) / (log(node.lam) - rest))
        guess += weight * stacked(node)
    return guess
