"""glmnet, through `Rscript`. Without standardising, its objective is ours. R times only the fit."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

from bench.case import Case
from bench.harness import Clock
from bench.judge import GAP, Fit

_LEAD_IN = 20
_LEAST_RATIO = 1e-3  # that glmnet takes to start a ridge's path
_SCRIPT = """
suppressMessages({library(glmnet); library(Matrix)})
settings <- scan("settings", quiet = TRUE)
y <- factor(scan("y", quiet = TRUE))
X <- as(readMM("X.mtx"), "CsparseMatrix")
if (nnzero(X) > 0.5 * prod(dim(X))) X <- as.matrix(X)
glmnet.control(fdev = 0, devmax = 1)
cat("ready\\n"); flush(stdout())
seconds <- system.time(path <- glmnet(X, y, family = "multinomial", standardize = FALSE,
  alpha = settings[1], thresh = settings[2], lower.limits = settings[3],
  upper.limits = settings[4], lambda = settings[-(1:4)], maxit = 1e8))[3]
writeBin(unlist(lapply(coef(path), function(class) as.vector(as.matrix(class)))), "theta")
cat(seconds)
"""


def path(clock: Clock, case: Case, limit: float) -> None:
    """A single λ is reached along a path from the λ that zeroes everything. glmnet's Newton steps
    have no line search: started at a hundred times MNIST's λ, they diverge and report success."""
    X, y = case.rows
    labels = y[:, None] == np.arange(y.max() + 1)
    top = abs(X.T @ (labels - labels.mean(axis=0))).max() / (
        len(y) * max(case.l1_ratio, _LEAST_RATIO)
    )
    lead_in = np.geomspace(top, case.lams[0], _LEAD_IN)[:-1] if len(case.lams) == 1 else ()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "fit.R").write_text(_SCRIPT)
        scipy.io.mmwrite(folder / "X.mtx", scipy.sparse.coo_array(X))
        np.savetxt(folder / "y", y)
        for threshold in np.logspace(-7, -14, 8):
            settings = case.l1_ratio, threshold, *case.bounds, *lead_in, *case.lams
            np.savetxt(folder / "settings", settings)
            with subprocess.Popen(
                ["Rscript", "fit.R"], cwd=folder, stdout=subprocess.PIPE
            ) as child:
                child.stdout.readline()
                try:
                    clock.seconds = float(child.communicate(timeout=limit)[0])
                except subprocess.TimeoutExpired:
                    child.kill()
                    clock.seconds = limit
                    clock.record(np.inf)
                    return
            theta = np.fromfile(folder / "theta").reshape(y.max() + 1, -1, X.shape[1] + 1)
            fits = [
                Fit(theta[:, i, 1:], theta[:, i, 0]) for i in range(len(lead_in), theta.shape[1])
            ]
            clock.record(gap := case.worst_gap(fits))
            if gap <= GAP:
                return
