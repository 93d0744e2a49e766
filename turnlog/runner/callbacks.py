"""Calling the host's own functions (hooks, sinks and recovery steps), and logging what goes wrong in them."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from turnlog.domain.limits import printable

R = TypeVar("R")


async def call_back(function: Callable[..., R | Awaitable[R]], *arguments: Any) -> R:
    """Call a function that may be sync or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


logger = logging.getLogger("turnlog.runner")


def one_line(text: str) -> str:
    """Shorten a provider's or a tool's text to one printable line, for a log or an event's field."""
    return printable(" ".join(text[:4000].split())[:1000])
