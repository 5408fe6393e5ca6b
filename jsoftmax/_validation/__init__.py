"""Checks of arrays, labels and settings, on one process or on several."""
