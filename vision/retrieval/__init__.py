"""Finding the pairs of photos that are worth matching."""
