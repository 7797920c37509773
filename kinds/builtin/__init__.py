"""The built-in kinds: for each a thin job around `vision`, and the type of its results."""
