"""Taking data out of the log for good."""
