"""Store today's format as a new fixture: `python -m tests.stored format-2`. A released one is never rewritten."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import Db
from tests.stored import scene
from tests.support import sqlite
from tests.support.postgres import PostgresServer


def keep(db, path):
    key = scene.write(db)
    with db.connect() as store:
        path.with_suffix(".json").write_text(json.dumps({"api_key": key, "shown": scene.read(store)}) + "\n")


def main(name):
    folder = Path(__file__).parent / name
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        keep(Db(f"sqlite:///{scratch}/stored.db"), folder / "sqlite")
        (folder / "sqlite.sql").write_text(sqlite.dump(f"{scratch}/stored.db"))
    with PostgresServer() as server:
        keep(Db(server.url, "stored_schema"), folder / "postgres")
        options = ["--schema", "stored_schema", "--inserts", "--no-owner", "--no-privileges", server.url]
        dump = subprocess.check_output([server.binaries / "pg_dump", *options], text=True)
    lines = [
        line
        for line in dump.splitlines()
        if line and not line.startswith(("--", "\\", "SET ", "SELECT pg_catalog.set_config"))
    ]
    (folder / "postgres.sql").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
