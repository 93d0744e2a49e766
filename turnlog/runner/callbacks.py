"""Calling the host's own functions: hooks, sinks and recovery steps."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

R = TypeVar("R")


async def call_back(function: Callable[..., R | Awaitable[R]], *arguments: Any) -> R:
    """Call a function that may be sync or async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result
