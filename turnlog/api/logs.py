"""The logs of a server or a reaper: text or JSON, and never an exception's own words."""

from __future__ import annotations

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any


def describe_failure(error: BaseException | None) -> str:
    """Give a traceback with each exception's type alone, since its message may quote a conversation or a key."""
    parts: list[str] = []
    while error is not None and len(parts) < 10:
        frames = "".join(traceback.format_tb(error.__traceback__))
        parts.append(f"{frames}{type(error).__module__}.{type(error).__qualname__}")
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "\nwhich came from:\n".join(parts)


class TextFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return describe_failure(ei[1])


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = describe_failure(record.exc_info[1])
        return json.dumps(line)


def logging_config(format: str) -> dict[str, Any]:
    """A `dictConfig`, which uvicorn also applies in each worker."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"()": f"{__name__}.TextFormatter", "fmt": "%(asctime)s %(levelname)s %(message)s"},
            "json": {"()": f"{__name__}.JsonFormatter"},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": format}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"turnlog": {"level": "INFO"}, "psycopg": {"level": "ERROR"}, "apscheduler": {"level": "ERROR"}},
    }
