"""The `photo_quality.triage` kind: grading each photo, and making its working copy."""
