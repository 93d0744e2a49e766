"""Saying why an integration cannot be used: its framework is missing, or is of a version that it does not fit."""

from __future__ import annotations

from importlib.metadata import version
from importlib.util import find_spec
from pkgutil import resolve_name


def require(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"This integration needs the package {module}. Install turnlog's extra: turnlog[{extra}].", name=module
        )


def require_private(package: str, tested: str, *names: str) -> None:
    """Check for what an integration uses and its framework does not promise, each written `module:attribute`."""
    for name in names:
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            raise ImportError(
                f"This integration needs {name}, which {package} {version(package)} does not have. It is tested with "
                f"{package} {tested}. Install that version, or a later turnlog."
            ) from None
