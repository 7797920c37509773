"""Inspecting and maintaining a project from outside its runtime: status, verify, gc."""
