"""Georeferencing: making a reconstruction upright, and placing it on the Earth by GPS."""
