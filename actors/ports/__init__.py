"""The outside world: a protocol for each part of it, and its real implementations."""
