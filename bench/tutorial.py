"""The classic recipe: NumPy, a gradient by hand, and 100 iterations of SciPy's L-BFGS-B.

As a script it takes the folder of MNIST, and imports nothing from jsoftmax.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import minimize


def train(X: np.ndarray, y: np.ndarray, lam: float, iterations: int) -> np.ndarray:
    """The coefficients after these iterations."""
    Y = np.eye(y.max() + 1)[y].T

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        W = flat.reshape(len(Y), -1)
        logits = W @ X.T
        logits -= logits.max(axis=0)
        log_proba = logits - np.log(np.exp(logits).sum(axis=0))
        value = -(Y * log_proba).sum() / len(y) + lam / 2 * (W**2).sum()
        return value, ((np.exp(log_proba) - Y) @ X / len(y) + lam * W).ravel()

    start, limits = np.zeros(len(Y) * X.shape[1]), {"maxiter": iterations, "ftol": 0, "gtol": 0}
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options=limits)
    return found.x.reshape(len(Y), -1)


def _read(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, "u1", offset=16).reshape(-1, 784) / 255, np.frombuffer(
        labels, "u1", offset=8
    )


if __name__ == "__main__":
    coef = train(*_read(Path(sys.argv[1]), "train"), lam=5e-4, iterations=100)
    X_test, y_test = _read(Path(sys.argv[1]), "t10k")
    print("test accuracy", ((X_test @ coef.T).argmax(axis=1) == y_test).mean())
