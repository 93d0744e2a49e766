import json
import re

import pytest

from tests.support.commands import turnlog
from tests.support.http import keyring_of
from turnlog.domain.errors import TurnlogError, Unauthorized
from turnlog.services.context import Caller


def test_a_key_is_printed_once_listed_and_revoked(sqlite_db):
    made = turnlog("keys", "create", "--tenant", "acme", "--role", "writer", "--name", "web", *sqlite_db.arguments)
    (key,) = made.text.splitlines()
    assert sqlite_db.url.removeprefix("sqlite:///") in made.errors
    with keyring_of(sqlite_db) as keyring:
        assert keyring.authenticate(key) == Caller("acme", "web", "writer")
    table = turnlog("keys", "list", *sqlite_db.arguments).text
    assert re.search(rf"^{key.split('_')[1]} +acme +writer +web +\S+ +-$", table, re.MULTILINE)
    revoked = turnlog("keys", "revoke", "web", *sqlite_db.arguments)
    listed = turnlog("keys", "list", "--json", *sqlite_db.arguments).text
    assert json.loads(listed)[0]["revoked_at"] is not None
    assert key.split("_")[2] not in made.errors + table + revoked.text + listed


def test_the_database_holds_no_secret(db):
    with keyring_of(db) as keyring:
        key = keyring.create("acme", "admin", "on-call")
    assert key.split("_")[2] not in repr(db.sql("SELECT * FROM turnlog_keys"))


def test_a_name_that_two_keys_share_revokes_neither(db):
    with keyring_of(db) as keyring:
        old, new = keyring.create("acme", "writer", "web"), keyring.create("acme", "writer", "web")
        with pytest.raises(TurnlogError, match="Several keys"):
            keyring.revoke("web")
        keyring.authenticate(old)
        keyring.revoke(old.split("_")[1])
        with pytest.raises(Unauthorized):
            keyring.authenticate(old)
        assert keyring.authenticate(new).actor == "web"


def test_what_cannot_be_a_key_is_refused_and_leaves_the_server_open(sqlite_db):
    with keyring_of(sqlite_db) as keyring:
        for wrong in [("a/b", "admin", "x"), ("", "admin", "x"), ("acme", "root", "x"), ("acme", "admin", "a\nb")]:
            with pytest.raises(TurnlogError):
                keyring.create(*wrong)
        with pytest.raises(TurnlogError, match="No key has") as unknown:
            keyring.revoke("tl_0123_secret")
        assert "secret" not in unknown.value.detail
        assert not keyring.required()
