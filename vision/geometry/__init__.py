"""Rotations and similarity transforms."""
