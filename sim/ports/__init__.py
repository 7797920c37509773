"""Seeded stand-ins for the ports: host, workers, storage, backend and device."""
