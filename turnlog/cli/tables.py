"""Plain tables. No cell is wrapped or cut, so that an id can be copied."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from turnlog.cli.terminal import safe


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([safe("-" if cell in (None, "") else cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
