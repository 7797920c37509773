"""Placing a model: upright, and on the Earth by GPS."""
