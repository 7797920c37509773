"""Upright JPEGs of what other tools cannot use: RAW, HEIC, mirrored photos and video."""
