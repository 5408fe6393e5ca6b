"""The proximal maps. Newton's method finishes a fit whose prox is wrong, so no optimum shows it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jsoftmax._objective.penalties import PENALTIES

THETA = np.array([[1.0, 0.5, -2.0, 1.0, 1.0], [-1.0, 0.0, 1.0, 1.0, -1.0]])
END = np.array([[3.0, 0.6, -0.9, 0.1, 0.2], [-4.0, -0.7, 1.2, -0.1, -0.2]])  # of the plain step
FACTORS = np.array([2.0, 1.0, 1.0, 0.0])  # the last column is the intercept's


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("l1", [[1.0, 0, 0, 0.1, 0.2], [-2.0, 0, 0.2, -0.1, -0.2]]),
        ("group", [[1.8, 0, -0.3, 0.1, 0.2], [-2.4, 0, 0.4, -0.1, -0.2]]),
    ],
)
def test_each_size_shrinks_by_its_threshold_or_to_exactly_zero(kind, expected):
    length, l1_ratio = 2.0, 0.5  # so each threshold is the column's factor
    step = PENALTIES[kind].of(FACTORS, l1_ratio).prox(THETA, END - THETA, length)
    assert_allclose(THETA + step, expected, rtol=1e-5, atol=0)
