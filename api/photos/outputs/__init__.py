"""The files that a reconstruction leaves for people and for other tools."""
