"""Tables, from files or frames. Polars reads their cells, and one encoder makes features."""
