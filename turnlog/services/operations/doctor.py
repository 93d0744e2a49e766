"""The doctor as operations. Neither reads nor writes the database."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from turnlog import doctor
from turnlog.domain import jsonio
from turnlog.domain.commands import Command, FormatName, ShortText
from turnlog.services.context import Context
from turnlog.services.engine import Engine
from turnlog.services.operations.base import operation

ShapeName = Literal["langchain", "pydantic-ai", "ai-sdk", "ai-sdk-ui", "claude-code"]


class History(Command):
    messages: list[Any] = Field(description="In the provider's own JSON, or a framework's.")
    format: Literal[FormatName, ShapeName] | None = Field(None, description="Detected if it is not given.")
    profile: ShortText | None = None
    allow_final_call: bool = Field(False, description="Let the history end in calls, as training data does.")


class RefusedHistory(History):
    error: Any = Field(None, description="The provider's refusal of these messages: its body, or its text.")


@dataclass(frozen=True, slots=True)
class CheckResult:
    format: str
    ok: bool
    findings: list[doctor.Finding]


@operation("POST", "/v1/check", "reader", History, CheckResult)
def check_history(engine: Engine, context: Context, command: History) -> CheckResult:
    """Find the faults of a history. Nothing is stored."""
    report = _repair(engine, command, None)
    return CheckResult(report.format, report.ok, report.findings)


@operation("POST", "/v1/repair", "reader", RefusedHistory, doctor.Report)
def repair_history(engine: Engine, context: Context, command: RefusedHistory) -> doctor.Report:
    """Make a history sendable, and say what was wrong with it. Nothing is stored."""
    return _repair(engine, command, command.error)


def _repair(engine: Engine, command: History, error: object) -> doctor.Report:
    jsonio.dumps_checked(command.messages, engine.limits.max_depth + 1)
    return doctor.repair(
        command.messages,
        command.format,
        profile=command.profile,
        allow_final_call=command.allow_final_call,
        error=error,
    )
