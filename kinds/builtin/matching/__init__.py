"""The `matcher.run` kind: exact nearest-neighbour matching of each pair's descriptors."""
