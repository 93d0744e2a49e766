"""What the store does: its commands, repair, the reaper and the turn runner."""
