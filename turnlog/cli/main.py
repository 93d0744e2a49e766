"""The `turnlog` command."""

from __future__ import annotations

import os
import sys
from typing import Any

from turnlog.cli.terminal import safe
from turnlog.domain.errors import TurnlogError


def main() -> None:
    try:
        if (options := _plain_check(sys.argv[1:])) is not None:
            sys.exit(_check(options))
        from turnlog.cli.app import app

        app(prog_name="turnlog")
    except TurnlogError as error:
        print(f"turnlog: {safe(error.detail)}", file=sys.stderr)
        sys.exit(2)


def _plain_check(arguments: list[str]) -> dict[str, Any] | None:
    """Read a usual `turnlog check`, which hooks run once a file. Loading Typer would take longer than the check.

    Anything else is left to Typer: help, mistakes, variables, and the patterns that it expands on Windows.
    """
    if arguments[:1] != ["check"] or any(f"TURNLOG_{name}" in os.environ for name in ("FORMAT", "PROFILE", "JSON")):
        return None
    options: dict[str, Any] = {}
    words = iter(arguments[1:])
    for word in words:
        if word == "--json":
            options["json"] = True
        elif word in ("--format", "--profile") and (value := next(words, None)):
            options[word[2:]] = value
        elif "file" not in options and (word == "-" or (not word.startswith("-") and os.path.exists(word))):
            options["file"] = word
        else:
            return None
    return options


def _check(options: dict[str, Any]) -> int:
    from turnlog.cli.doctor import check

    try:
        status = check(**options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130
    return status
