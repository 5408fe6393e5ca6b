"""The kinds of preconditioner."""
