"""Runs the pure solver from the host, a short stretch at a time."""
