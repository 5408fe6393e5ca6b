"""The fitted model, its scores and its file. Nothing here imports JAX."""
