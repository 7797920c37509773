"""The `candidate_pair.generate` kind: choosing which pairs of photos are worth matching."""
