"""Contracts, configuration, and the terms that every actor must mean alike."""
