"""The `visual_index.update` kind: each photo's binary codes, for finding similar photos."""
