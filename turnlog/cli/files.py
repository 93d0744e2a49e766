"""The doctor's commands, `check` and `repair`, which need no database."""

from __future__ import annotations

from typing import Annotated

import typer

from turnlog.cli.common import option

commands = typer.Typer()

File = Annotated[str, typer.Argument(metavar="FILE", help="A JSON or JSON Lines file, or - for standard input.")]
FORMAT_NAMES = "openai-chat, openai-responses, anthropic, gemini or bedrock."
PROFILE_NAMES = "mistral, deepseek, kimi or groq for openai-chat; gemini-3 for gemini; claude or llama for bedrock."
FormatOption = Annotated[str | None, option("--format", FORMAT_NAMES, metavar="F", show_default="detected")]
ProfileOption = Annotated[str | None, option("--profile", f"A stricter target: {PROFILE_NAMES}", metavar="NAME")]
OutputOption = Annotated[
    str | None, option("--output", "The file to write.", "-o", metavar="OUT", show_default="stdout")
]


@commands.command()
def check(
    file: File = "-",
    format: FormatOption = None,
    profile: ProfileOption = None,
    json: Annotated[bool, option("--json", "Print the report as JSON.")] = False,
) -> None:
    """Say whether a provider would accept a saved history. Exits 0 if so, 1 on faults, 2 if it is unreadable."""
    from turnlog.cli import doctor

    raise typer.Exit(doctor.check(file, format, profile, json))


@commands.command()
def repair(
    file: File = "-", format: FormatOption = None, profile: ProfileOption = None, output: OutputOption = None
) -> None:
    """Write a mended copy of a saved history, in the file's own shape. The report goes to standard error."""
    from turnlog.cli import doctor

    doctor.repair(file, format, profile, output)
