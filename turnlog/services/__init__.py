"""What the store does: its commands and reads, repair, removal, search and webhooks."""
