"""The queue actor: all that waits."""
