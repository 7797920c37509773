"""Incremental structure from motion: cameras and points from tracks."""
