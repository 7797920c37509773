"""The photo application: from photos to a model, and from that to files for other tools."""
