"""The `features.extract` kinds: the keypoints and descriptors of each photo."""
