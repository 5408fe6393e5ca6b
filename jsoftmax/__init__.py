"""Softmax (multinomial logistic) regression in JAX."""
