"""Exact nearest-neighbour matching, and chaining matches into tracks."""
