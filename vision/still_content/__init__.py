"""Telling the scene from what stands still in the frame, and from what passes a fixed camera."""
