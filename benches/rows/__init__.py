"""Each module has `rows(kind)`, which yields its rows for one kind of synthetic data."""
