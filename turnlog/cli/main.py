"""The `turnlog` command."""

from __future__ import annotations

import sys

from turnlog.cli.app import app
from turnlog.cli.terminal import safe
from turnlog.domain.errors import TurnlogError


def main() -> None:
    try:
        app(prog_name="turnlog")
    except TurnlogError as error:
        print(f"turnlog: {safe(error.detail)}", file=sys.stderr)
        sys.exit(2)
