"""Choosing λ: the grid, the folds, their paths of fits, scores and checkpoints."""
