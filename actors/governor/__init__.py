"""The governor actor: every decision to start work, and its contract."""
