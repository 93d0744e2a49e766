"""Naming the extra that a missing framework comes with."""

from __future__ import annotations

from importlib.util import find_spec


def require(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"This integration needs the package {module}. Install turnlog's extra: turnlog[{extra}].", name=module
        )
