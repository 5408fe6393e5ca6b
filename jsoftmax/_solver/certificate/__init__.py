"""Proofs that a fit is near its optimum, or has none. `docs/objective.md` derives them."""
