"""The mapping stage: camera poses and 3D points from feature tracks."""
