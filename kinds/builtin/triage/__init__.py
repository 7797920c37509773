"""The one decode of each photo: a verdict on its quality, and a working copy for later stages."""
