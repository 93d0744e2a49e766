"""Asking a tool's owner what became of a call, before it is aborted as stale and for as long as it is unsettled."""
