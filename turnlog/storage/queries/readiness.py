"""Whether a server can do its work."""

from __future__ import annotations

from turnlog.storage.queries import Queries


class ReadinessQueries(Queries):
    def check_writable(self) -> None:
        """Raise `Unavailable` unless the database answers and takes writes."""
        self.database.query("check_writable", {})
