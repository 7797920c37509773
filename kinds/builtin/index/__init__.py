"""The `visual_index.update` kind: 256-bit hashes of descriptors, for finding similar photos."""
