"""Keeping the matches that one camera motion explains."""
