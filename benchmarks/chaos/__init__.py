"""Crashes on purpose, and a checker of what survived them. See docs/chaos.md."""
