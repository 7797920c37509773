"""Scenarios of streams and faults, and their simulation in virtual time."""
