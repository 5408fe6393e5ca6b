"""Standard errors, in NumPy: nothing is compiled for a summary."""
