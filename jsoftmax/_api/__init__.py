"""The public functions that fit: arguments in, results out."""
