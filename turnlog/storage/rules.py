"""The domain's ports, filled with the log, the formats and the projections."""

from __future__ import annotations

from functools import partial
from typing import Any

from turnlog.domain.entries import Entry, Role
from turnlog.domain.ports import Past, Rules
from turnlog.domain.times import micros
from turnlog.domain.tool_calls import CallRecord
from turnlog.formats import get_format
from turnlog.formats.parts import Text
from turnlog.projections import PROJECTIONS
from turnlog.projections.base import Projector


def rules_for(past: Past, stale_after: float) -> Rules:
    return Rules(micros(stale_after), past, _write_output, _write_text, partial(Projector, PROJECTIONS))


def _write_output(call: CallRecord, output: Any, is_error: bool) -> Entry:
    return get_format(call.format).write_output(call, output, is_error)


def _write_text(format: str, role: Role, text: str) -> Entry:
    (message,) = get_format(format).compose(role, [Text(text)])
    return get_format(format).read(message)[0]
