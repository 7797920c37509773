"""Slackwater."""
