"""The reconciliation actor: credits whose end is unknown."""
