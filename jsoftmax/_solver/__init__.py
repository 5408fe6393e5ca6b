"""The solver, as pure functions. `docs/solver.md` explains the design."""
