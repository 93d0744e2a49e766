"""The doctor's commands, `check` and `repair`, which need no database."""

from __future__ import annotations

import os
import re
from typing import Annotated, Any

import typer

from turnlog.cli import doctor
from turnlog.cli.common import option
from turnlog.doctor.files.diagnosis import DoctorOptions
from turnlog.doctor.shapes import SHAPES
from turnlog.domain.errors import InvalidRequest
from turnlog.formats import FORMATS

commands = typer.Typer()

# A URL, libpq's `password=...`, or `user:password@host`.
_ADDRESS = re.compile(r"[a-z][\w+.:-]+://|(.*\s)?password\s*=|[^/\\:\s]+:.*@", re.IGNORECASE)


def refuse_addresses(given: Any) -> Any:
    """Refuse an address that was given in place of a file, without repeating it: it may hold a password."""
    for path in [given] if isinstance(given, str) else given or ():
        if _ADDRESS.match(path.strip()) and not os.path.exists(path):
            raise InvalidRequest(
                "An address was given where a file belongs. Name a database with --db. Download a file first, or "
                "pipe it in."
            )
    return given


File = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="A JSON or JSON Lines file, or - for standard input.", callback=refuse_addresses
    ),
]
FORMAT_NAMES = f"{', '.join(FORMATS)}."
PROFILE_NAMES = "; ".join(f"{', '.join(f.profiles)} for {f.name}" for f in FORMATS.values() if f.profiles) + "."
_SHAPE_NAMES = f"Or a framework's own: {', '.join(SHAPES)}."
FormatOption = Annotated[
    str | None, option("--format", f"{FORMAT_NAMES} {_SHAPE_NAMES}", metavar="F", show_default="detected")
]
HistoryKey = Annotated[
    str | None, option("--history-key", "The key that holds each history, such as traj or state.log.", metavar="KEY")
]
AllowFinalCall = Annotated[bool, option("--allow-final-call", "Let a history end in calls, as training data does.")]
ProfileOption = Annotated[str | None, option("--profile", f"A stricter target: {PROFILE_NAMES}", metavar="NAME")]
OutputOption = Annotated[
    str | None,
    option("--output", "The file to write.", "-o", metavar="OUT", show_default="stdout", callback=refuse_addresses),
]


@commands.command()
def check(
    file: File = "-",
    format: FormatOption = None,
    profile: ProfileOption = None,
    history_key: HistoryKey = None,
    allow_final_call: AllowFinalCall = False,
    json: Annotated[bool, option("--json", "Print the report as JSON.")] = False,
) -> None:
    """Say whether a provider would accept a saved history. Exits 0 if so, 1 on faults, 2 if it is unreadable."""
    raise typer.Exit(doctor.check(file, DoctorOptions(format, profile, history_key, allow_final_call), json))


@commands.command()
def repair(
    file: File = "-",
    format: FormatOption = None,
    profile: ProfileOption = None,
    history_key: HistoryKey = None,
    allow_final_call: AllowFinalCall = False,
    error: Annotated[
        str | None, option("--error", "The provider's refusal: set aside what it names.", metavar="TEXT")
    ] = None,
    output: OutputOption = None,
) -> None:
    """Write a mended copy of a saved history, in the file's own shape. The report goes to standard error."""
    doctor.repair(file, DoctorOptions(format, profile, history_key, allow_final_call, error), output)
