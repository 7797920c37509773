"""Detecting and describing the features of one photo: ORB, SIFT and RootSIFT."""
