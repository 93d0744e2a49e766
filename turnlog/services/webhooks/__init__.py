"""Signed deliveries from the notification log: at least once, and in order for each conversation."""
