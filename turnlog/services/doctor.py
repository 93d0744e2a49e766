"""The doctor as operations."""
