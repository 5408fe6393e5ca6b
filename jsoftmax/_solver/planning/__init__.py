"""What to do for a problem of a given shape. Nothing here looks at the data."""
