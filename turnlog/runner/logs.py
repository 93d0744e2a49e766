"""The runner's logger, and outside text made fit for it."""

import logging

from turnlog.domain.limits import printable

logger = logging.getLogger("turnlog.runner")


def one_line(text: str) -> str:
    """Shorten a provider's or a tool's text to one printable line, for a log or an event's field."""
    return printable(" ".join(text[:4000].split())[:1000])
