"""A timeline's rows in a terminal. Users' text is never markup, and never a control code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from turnlog.cli.terminal import count, forgive_encoding, safe

if TYPE_CHECKING:
    from rich.console import Console


_LABEL_WIDTH = 9
_MOST_CHARACTERS, _MOST_LINES = 400, 6
_STYLES = {
    "user": "bold cyan",
    "model": "bold magenta",
    "system": "bold",
    "call": "blue",
    "output": "green",
    "error": "red",
    "aborted": "bold red",
    "late": "yellow",
    "retry": "yellow",
    "open": "bold yellow",
    "waiting": "bold yellow",
    "given up": "bold red",
    "edit": "yellow",
    "settled": "yellow",
    "notice": "yellow",
}


class TerminalRow(NamedTuple):
    label: str
    text: str


def open_console() -> Console:
    from rich.console import Console

    forgive_encoding()
    return Console(markup=False, emoji=False, highlight=False)


def print_row(console: Console, margin: str, row: TerminalRow, *, full: bool = False, wrap: bool = False) -> None:
    """Print a row with its text in a column of its own, where no line of it can pass for another row."""
    from rich.text import Text

    indent = len(margin) + _LABEL_WIDTH
    lines: Iterable[str] = _lines(row.text, full)
    if wrap or console.is_terminal:
        width = max(20, console.width - indent)
        lines = [part.plain for line in lines for part in Text(line).wrap(console, width)]
    text = ("\n" + " " * indent).join(line.rstrip() for line in lines)
    label = row.label.ljust(_LABEL_WIDTH) if text else row.label
    console.print(Text.assemble((margin, "dim"), (label, _STYLES.get(row.label, "dim")), text), soft_wrap=True)


def _lines(text: str, full: bool) -> Iterator[str]:
    kept = text if full else "\n".join(text[:_MOST_CHARACTERS].split("\n")[:_MOST_LINES])
    for line in kept.split("\n"):
        yield safe(line.removesuffix("\r").expandtabs(4))
    if len(kept) < len(text.rstrip()):
        yield f"... and {count(len(text) - len(kept), 'more character')} (--full shows them)"
