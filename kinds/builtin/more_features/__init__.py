"""The `features.extract.more` kind: further features for the photos that are hard to match."""
