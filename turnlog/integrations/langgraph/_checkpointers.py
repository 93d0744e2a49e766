"""Opening another application's checkpointer, without its code."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ormsgpack
import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT, JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.checkpoint.sqlite import SqliteSaver
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from turnlog.domain.errors import ConfigurationError, Unavailable, quoted
from turnlog.storage.postgres.errors import describe, translate

_PAGE = 500
_TIMEOUT_SECONDS = 30
_NO_TABLES = "{} holds no LangGraph checkpoints."


class UnreadableThread(Exception):
    """A thread is stored in a way that cannot be written back safely."""


class SealedSerializer:
    """Reads each stored object as its bytes, and writes those bytes back.

    LangGraph's own serializer would import the application's classes. Where it cannot, it gives a plain dict or
    None, and saving that would damage the thread.
    """

    def __init__(self) -> None:
        self._own = JsonPlusSerializer(allowed_msgpack_modules=None)  # builds only the types that LangGraph ships

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._own.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        if kind == "msgpack":
            return _unpack(content)
        if kind in ("null", "bytes", "bytearray"):
            return self._own.loads_typed(data)
        raise UnreadableThread(f"it is stored as {quoted(kind)}: encrypted, pickled, or written by LangGraph.js")

    def unseal(self, value: Any) -> Any:
        """A value with LangGraph's and LangChain's objects in it. Any other object is given as its fields."""
        return self._own.loads_typed(self.dumps_typed(value))


def _unpack(content: bytes) -> Any:
    def seal(code: int, data: bytes) -> Any:
        # The savers must see a snapshot for what it is, as they mark it.
        return _DeltaSnapshot(_unpack(data)) if code == EXT_DELTA_SNAPSHOT else ormsgpack.Ext(code, data)

    return ormsgpack.unpackb(content, ext_hook=seal, option=ormsgpack.OPT_NON_STR_KEYS)


@dataclass(frozen=True)
class Checkpointer:
    """A saver, and the listing of threads that it lacks: its own `list` loads every checkpoint of every thread."""

    saver: BaseCheckpointSaver[Any]
    serializer: SealedSerializer
    query: Callable[[str, Sequence[str]], list[tuple[Any, ...]]]

    def count_threads(self) -> int:
        return int(self.query("SELECT count(DISTINCT thread_id) FROM checkpoints", ())[0][0])

    def threads(self) -> Iterator[str]:
        listing = "SELECT DISTINCT thread_id FROM checkpoints WHERE thread_id {} ? ORDER BY thread_id LIMIT {}"
        page = self.query(listing.format(">=", _PAGE), [""])
        while page:
            yield from (thread for (thread,) in page)
            page = self.query(listing.format(">", _PAGE), page[-1])

    def namespaces(self, thread: str) -> list[str]:
        """Those of a thread's graph and its subgraphs. The one that was saved last comes first."""
        listing = (
            "SELECT checkpoint_ns FROM checkpoints WHERE thread_id = ? GROUP BY 1 ORDER BY max(checkpoint_id) DESC"
        )
        return [namespace for (namespace,) in self.query(listing, [thread])]


@contextmanager
def open_checkpointer(url: str, schema: str | None = None) -> Iterator[Checkpointer]:
    """Open what exists, and create nothing. No error names the URL, which may hold a password."""
    scheme, found, rest = url.partition("://")
    if scheme in ("postgresql", "postgres") or (not found and "=" in url):
        opening = _postgres(url, schema)
    elif scheme != "sqlite" or not rest.startswith("/"):
        raise ConfigurationError(
            "Name the checkpointer as sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/database."
        )
    elif schema is not None:
        raise ConfigurationError("A schema can be named only for PostgreSQL.")
    else:
        opening = _sqlite(Path(rest[1:]))
    with opening as checkpointer:
        yield checkpointer


@contextmanager
def _sqlite(path: Path) -> Iterator[Checkpointer]:
    if not path.is_file():
        raise ConfigurationError(f"There is no SQLite file {path}.")
    try:
        with closing(sqlite3.connect(path, timeout=_TIMEOUT_SECONDS)) as connection:
            if not connection.execute("SELECT 1 FROM pragma_table_info('writes') WHERE name = 'task_id'").fetchall():
                raise ConfigurationError(_NO_TABLES.format(path))
            serializer = SealedSerializer()
            saver = SqliteSaver(connection, serde=serializer)
            yield Checkpointer(saver, serializer, lambda sql, values: connection.execute(sql, values).fetchall())
    except sqlite3.Error as error:
        raise Unavailable(f"Cannot use {path}: {error}.") from None


@contextmanager
def _postgres(url: str, schema: str | None) -> Iterator[Checkpointer]:
    try:
        options: dict[str, Any] = {"connect_timeout": 10, **conninfo_to_dict(url)}
    except (psycopg.Error, ValueError):  # libpq's own message may quote the password
        raise ConfigurationError(
            "The PostgreSQL URL cannot be read. Check its options, and percent-encode the password."
        ) from None
    try:
        with psycopg.connect(**options, autocommit=True, prepare_threshold=None, row_factory=dict_row) as connection:

            def query(sql: str, values: Sequence[str]) -> list[tuple[Any, ...]]:
                return [tuple(row.values()) for row in connection.execute(sql.replace("?", "%s"), values)]

            query("SELECT set_config('lock_timeout', ?, false)", [f"{_TIMEOUT_SECONDS}s"])
            if schema is not None:
                query("SELECT set_config('search_path', quote_ident(?), false)", [schema])
            if query("SELECT to_regclass('checkpoint_writes')", ()) == [(None,)]:
                where = describe(options)
                raise ConfigurationError(
                    _NO_TABLES.format(where[0].upper() + where[1:]) + " If they have a schema, name it with --schema."
                )
            serializer = SealedSerializer()
            yield Checkpointer(PostgresSaver(connection, serde=serializer), serializer, query)
    except psycopg.Error as error:
        raise translate(error, options) from None
