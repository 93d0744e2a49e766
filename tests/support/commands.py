"""Running the `turnlog` command inside the test's own process, which spares each test a start-up."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from turnlog.cli.main import main


class Done(NamedTuple):
    status: int
    data: bytes
    errors: str

    @property
    def text(self):
        return self.data.decode()

    @property
    def lines(self):
        return [json.loads(line) for line in self.data.splitlines()]


def turnlog(*arguments, stdin=b""):
    given, out, errors = (io.TextIOWrapper(io.BytesIO(data), "utf-8") for data in (stdin, b"", b""))
    with (
        patch.multiple(sys, argv=["turnlog", *map(str, arguments)], stdin=given, excepthook=sys.excepthook),
        redirect_stdout(out),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    out.flush()
    errors.flush()
    return Done(stop.value.code or 0, out.buffer.getvalue(), errors.buffer.getvalue().decode())


def save(path, *values):
    """Write each value as a line of JSON."""
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(value) + "\n" for value in values))
    return path
