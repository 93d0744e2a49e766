"""Crashes on purpose, and a checker of what survived them. See docs/reference/chaos.md."""
