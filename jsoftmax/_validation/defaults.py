"""Default settings, shared by every interface."""

LAM = 1e-4
TOL = 1e-6
MAX_ITER = 2000
OBJECTIVE_FLOOR = 0.01  # below this objective, the gap is absolute
