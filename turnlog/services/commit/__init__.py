"""Committing a command: the queue of writers, the guard, and the time that an outage gives back to leases."""
