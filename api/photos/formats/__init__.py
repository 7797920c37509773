"""Encoders for the file formats of other tools. They touch no file."""
