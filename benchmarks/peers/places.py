"""Empty databases to measure in, equally durable for every contender."""

import secrets
import sqlite3
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.support.postgres import PostgresServer


@dataclass(frozen=True)
class Place:
    url: str

    @property
    def is_sqlite(self):
        return self.url.startswith("sqlite")

    @property
    def path(self):
        return self.url.removeprefix("sqlite:///")

    def connect(self, **options):
        if not self.is_sqlite:
            return psycopg.connect(self.url, autocommit=True, **options)
        connection = sqlite3.connect(self.path, isolation_level=None, timeout=120, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        return connection

    def sql(self, statement):
        with closing(self.connect()) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def disk(self):
        """Bytes in tables and indexes, without the write-ahead log and without a vacuum."""
        if self.is_sqlite:
            return self.sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
        return int(self.sql("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")[0][0])


@contextmanager
def places(database):
    """Yield a function that makes a new place on "sqlite" or "postgres"."""
    with ExitStack() as stack:
        if database == "sqlite":
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="turnlog-bench-")))
            yield lambda: Place(f"sqlite:///{folder}/{secrets.token_hex(4)}.db")
            return
        server = stack.enter_context(PostgresServer(fsync=True))

        def new():
            name = f"bench_{secrets.token_hex(4)}"
            Place(server.url).sql(f"CREATE DATABASE {name}")
            return Place(server.url.removesuffix("postgres") + name)

        yield new
