"""Cameras and 3D points from tracks."""
