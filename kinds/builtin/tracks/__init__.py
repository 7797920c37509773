"""Chaining verified matches into tracks across photos."""
