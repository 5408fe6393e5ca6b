"""The parts of a sweep: its grid, its folds, and the paths of fits along the grid."""
