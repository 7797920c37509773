"""Algorithms alone: arrays in, arrays out. They know no task, asset or database."""
