"""Choosing which pairs of photos are worth matching."""
