"""Incremental structure from motion: camera poses and 3D points from feature tracks.

Start reading at `pipeline.py`. Every threshold is in `options.py`.
"""
