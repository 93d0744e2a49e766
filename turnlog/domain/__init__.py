"""The rules of a conversation: events, state and decisions. No I/O and no clock."""
