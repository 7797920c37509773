"""The fault campaign: seeded fault injection for streams and tasks, with invariant checks."""
