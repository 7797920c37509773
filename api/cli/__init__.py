"""The command line. Each command loads what it needs only when it runs."""
