"""The geometry of two views: verifying matches, focal length and relative pose."""
