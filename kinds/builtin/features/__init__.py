"""Keypoints and descriptors of one photo."""
