"""Exact nearest-neighbour matching of two photos' descriptors."""
