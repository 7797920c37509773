"""The `geometric_verifier.run` kind: keeping the matches that one camera motion explains."""
