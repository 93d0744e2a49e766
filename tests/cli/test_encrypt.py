import base64
import os
import signal
import subprocess
import sys

import pytest

import turnlog
from tests.support import commands
from tests.support.chat import CHAT, user


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.delenv("TURNLOG_ENCRYPTION_KEYS", raising=False)
    made = [commands.turnlog("encryption-key").text.strip() for _ in range(2)]
    assert made[0] != made[1] and len(base64.b64decode(made[0])) == 32
    return made


@pytest.fixture
def filled(keys, db):
    db.template = None
    with db.connect() as store:
        for n in range(3):
            store.conversation(f"c{n}").append([user("A secret.")], CHAT)
    return db


def test_encrypt_converts_and_rotates_and_every_command_then_needs_the_key(filled, keys, monkeypatch):
    monkeypatch.setattr("turnlog.services.maintenance.encryption.UPKEEP_SECONDS", 0)
    old, new = keys

    def run(*command, keys=""):
        monkeypatch.setenv("TURNLOG_ENCRYPTION_KEYS", keys)
        return commands.turnlog(*command, *filled.arguments)

    assert "Set TURNLOG_ENCRYPTION_KEYS" in run("encrypt").errors
    assert "not encrypted yet" in run("verify", keys=old).errors
    assert run("encrypt", keys=old).text.startswith("Encrypted 3 conversation(s), and rewrapped 0 key(s).")
    assert run("encrypt", keys=f"{new},{old}").text.startswith("Encrypted 0 conversation(s), and rewrapped 3 key(s).")
    for command in (["verify"], ["rebuild"], ["migrate"], ["show", "c0"], ["export"], ["reap", "--once"]):
        assert run(*command, keys=new).status == 0
        for given, cause in (("", "has no key"), (old, "key is wrong"), (new[4:], "too short")):
            refused = run(*command, keys=given)
            assert (refused.status, refused.text, refused.errors.count("\n")) == (2, "", 1) and cause in refused.errors
    assert "A secret." in run("export", keys=new).text


def test_encrypt_makes_no_database_where_there_is_none(keys, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLOG_ENCRYPTION_KEYS", keys[0])
    assert commands.turnlog("encrypt", "--db", f"sqlite:///{tmp_path}/typo.db").status == 2
    assert list(tmp_path.iterdir()) == []


KILLED = """
import os, sys
from turnlog.cli.main import main
from turnlog.storage.encryption.conversion import _Conversion

def the_rest(self, whole=_Conversion.the_rest):
    whole(self)
    if self._stream == "default/c1":
        os.kill(os.getpid(), 9)

_Conversion.the_rest = the_rest
main()
"""


def test_a_kill_loses_nothing_and_the_next_run_goes_on(filled, keys, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLOG_ENCRYPTION_KEYS", keys[0])
    monkeypatch.setenv("TURNLOG_KEY_DB", f"sqlite:///{tmp_path}/keys.db")
    killed = subprocess.run([sys.executable, "-c", KILLED, "encrypt", *filled.arguments], env=os.environ, timeout=120)
    assert killed.returncode == -signal.SIGKILL
    for left in (2, 0):
        with turnlog.connect(filled.url, schema=filled.schema) as store:
            assert all(store.conversation(f"c{n}").transcript(CHAT).messages == [user("A secret.")] for n in range(3))
        assert commands.turnlog("encrypt", *filled.arguments).text.startswith(f"Encrypted {left} ")
