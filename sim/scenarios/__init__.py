"""Scenarios of streams and faults, and playing them in virtual time."""
