"""turnlog as an `eventsourcing` application, for projections and followers of your own."""

from turnlog.storage.application import Conversations

__all__ = ["Conversations"]
