"""The fault campaign: seeded faults for streams and tasks, and the checks that must hold."""
