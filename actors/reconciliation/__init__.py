"""The reconciliation actor: calls whose end is unknown, and what a crash left of a project."""
