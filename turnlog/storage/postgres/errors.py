"""psycopg's errors as ours: one line, with no password and no row's content."""

from __future__ import annotations

import re
from typing import Any

import psycopg
from psycopg import errors
from psycopg_pool import PoolClosed, PoolTimeout

from turnlog.domain.errors import ConfigurationError, Unavailable
from turnlog.storage.database import CLOSED, IN_CLEAR, NO_KEY, DuplicateRow
from turnlog.storage.errors import Locked

ConnectionOptions = dict[str, Any]
_AWAY = (
    errors.OperationalError,
    errors.InterfaceError,
    errors.ReadOnlySqlTransaction,
    errors.IdleInTransactionSessionTimeout,
)


class MissingTable(ConfigurationError):
    pass


class Unanswered(errors.OperationalError):
    """A deadline passed on our side of the connection. A write may or may not have been stored."""


def describe(options: ConnectionOptions) -> str:
    if _is_misread(options):
        return "PostgreSQL"
    place = ":".join(str(options[part]) for part in ("host", "port") if options.get(part)) or "its default address"
    return f"the PostgreSQL database {options.get('dbname', 'of its user')} at {place}"


def translate(error: psycopg.Error, options: ConnectionOptions) -> Exception:
    """Raise the result `from None`: the server's detail can quote a row, and so a message."""
    if isinstance(error, errors.UniqueViolation | errors.SerializationFailure):
        return DuplicateRow()
    if isinstance(error, errors.CheckViolation) and (error.diag.constraint_name or "").startswith(IN_CLEAR):
        return ConfigurationError(f"Nothing was stored: {describe(options)} is encrypted. {NO_KEY}")
    if isinstance(error, PoolClosed):
        return ConfigurationError(CLOSED)
    if isinstance(error, errors.LockNotAvailable):
        return Locked(f"Another transaction in {describe(options)} held a lock for too long. Try again.")
    fault = f"Cannot use {describe(options)}: {_cause(error, options)}."
    if isinstance(error, errors.InsufficientPrivilege):
        return ConfigurationError(
            f"{fault} Run `turnlog migrate` as a role that may create tables, and grant this one SELECT, INSERT, "
            "UPDATE and DELETE on them."
        )
    if isinstance(error, errors.UndefinedTable | errors.InvalidSchemaName):
        return MissingTable(f"{fault} Run `turnlog migrate`.")
    return Unavailable(fault) if isinstance(error, _AWAY) else ConfigurationError(fault)


def _cause(error: psycopg.Error, options: ConnectionOptions) -> str:
    if isinstance(error, PoolTimeout):
        return "no connection could be had in time"
    if _is_misread(options):
        return "the URL holds an unescaped '@' or '/'. Percent-encode the password"
    cause = (error.diag.message_primary or str(error)).strip().partition("\n")[0].rstrip(".")
    password = options.get("password")
    return re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", cause) if password else cause


def _is_misread(options: ConnectionOptions) -> bool:
    """An unescaped password spills into the host, the port or the database's name, which are then secret too."""
    return any("@" in str(options.get(part, ""))[1:] for part in ("host", "port", "dbname"))
