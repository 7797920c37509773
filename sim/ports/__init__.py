"""Simulated implementations of the ports: host, workers, storage, backend and device."""
