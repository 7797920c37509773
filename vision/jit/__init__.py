"""Compiling hot loops with numba, and caching the machine code."""
