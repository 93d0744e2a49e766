import re
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.chat import CHAT, user
from tests.support.commands import turnlog
from tests.support.http import C, client, listening, make_key, ok, post_messages, refused
from tests.support.paths import ROOT
from tests.support.postgres import free_port
from tests.support.servers import TURNLOG, run_turnlog, server_process, wait_until
from turnlog.api.settings import Settings, load_settings
from turnlog.domain.errors import ConfigurationError


def one_line(*arguments):
    done = turnlog(*arguments)
    assert (done.status, done.text, done.errors.count("\n")) == (2, "", 1), done.errors
    return done.errors


def test_a_database_that_is_away_is_one_line_with_no_password_and_no_drivers_log():
    result = run_turnlog("serve", "--port", 0, "--db", f"postgresql://app:hunter2@127.0.0.1:{free_port()}/chat")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    assert "Connection refused" in result.stderr and "hunter2" not in result.stderr


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://app:hunter2@127.0.0.1:{port}/chat?colour=red", "cannot be read"),
        ("mysql://app:hunter2@127.0.0.1:{port}/chat", "not one that turnlog reads"),
        ("sqlite:///{folder}/missing/chat.db", "folder exists"),
    ],
)
def test_a_wrong_database_url_is_one_line_with_no_password(url, cause, tmp_path):
    line = one_line("serve", "--port", 0, "--db", url.format(port=free_port(), folder=tmp_path))
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize("command", ["keys list", "keys revoke web", "purge --older-than 1d", "verify", "rebuild"])
def test_a_mistyped_path_is_not_taken_for_an_empty_database(command, sqlite_db, tmp_path):
    assert "There is no SQLite file" in one_line(*command.split(), *sqlite_db.arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_one_line(sqlite_db):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in one_line("serve", "--port", taken.getsockname()[1], *sqlite_db.arguments)


def test_serving_beyond_loopback_needs_a_key(sqlite_db, tmp_path):
    assert "turnlog keys create" in one_line("serve", "--host", "0.0.0.0", "--port", 0, *sqlite_db.arguments)
    key, log = make_key(sqlite_db), tmp_path / "log"
    command = [*TURNLOG, "serve", "--host", "0.0.0.0", "--port", "0", *sqlite_db.arguments]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            port = wait_until(lambda: re.search(r"0\.0\.0\.0:(\d+)\n", log.read_text()))[1]
            with client(f"http://127.0.0.1:{port}") as http:
                assert refused(http.get("/v1/calls")) == (401, "unauthorized")
                ok(post_messages(http, user("private words"), headers={"authorization": f"Bearer {key}"}))
        finally:
            process.terminate()
    assert key not in log.read_text() and "private" not in log.read_text()


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
@pytest.mark.slow
def test_a_shutdown_ends_feeds_and_waiting_turns_cleanly(sqlite_db, tmp_path, stop, workers):
    log = tmp_path / "log"
    with sqlite_db.connect() as store:
        store.conversation("long").append([user("x" * 16_000_000)], CHAT)  # more than the sockets hold
    with server_process(log, *sqlite_db.arguments, "--workers", workers) as server, client(server.url) as http:
        ok(http.post(C + "/turns", json={"lease_seconds": 600}))
        with listening(http, "/v1/feed") as feed, waiting_turn(server.url) as waiting, stalled_feed(server.url):
            server.send_signal(stop)
            assert list(feed) == []
            answer = waiting.recv(1000)
            assert server.wait(60) == 0
        assert answer.startswith(b"HTTP/1.1 503") and b"retry-after" in answer
    assert "ERROR" not in log.read_text() and "Traceback" not in log.read_text()
    assert workers > 1 or not Path(sqlite_db.url.removeprefix("sqlite:///") + "-wal").exists()


def test_a_waiting_turn_begins_when_the_other_ends(serve, sqlite_db):
    url = serve(sqlite_db)
    with client(url) as http:
        first = ok(http.post(C + "/turns", json={}))["turn_id"]
        assert refused(http.post(C + "/turns", json={"on_busy": "wait", "wait_seconds": 0.02}))[0] == 409
        with waiting_turn(url) as waiting:
            ok(http.post(f"{C}/turns/{first}/end", json={}))
            assert waiting.recv(1000).startswith(b"HTTP/1.1 200")


def test_a_waiting_turn_whose_caller_has_left_takes_no_lease(serve, sqlite_db):
    url = serve(sqlite_db)
    with client(url) as http:
        ok(http.post(C + "/turns", json={}))
        with waiting_turn(url):
            pass
        wait_until(lambda: 'operation="begin_turn",status="422"' in http.get("/metrics").text)


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)


@contextmanager
def stalled_feed(url):
    """Stop reading a feed in the middle of an event."""
    with connect(url) as connection, connection.makefile("rb") as received:
        connection.sendall(b"GET /v1/conversations/long/feed HTTP/1.1\r\nhost: localhost\r\n\r\n")
        assert b"xxx" in received.read(5000)
        yield


@contextmanager
def waiting_turn(url):
    """Send a request that waits for the lease, and yield its socket once the server is at work on it."""
    body = '{"on_busy": "wait", "wait_seconds": 600}'
    head = "host: localhost\r\ncontent-type: application/json\r\nexpect: 100-continue"
    with connect(url) as connection:
        connection.sendall(f"POST {C}/turns HTTP/1.1\r\n{head}\r\ncontent-length: {len(body)}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 100")
        connection.sendall(body.encode())
        yield connection


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("stale_after", "soon"),
        ("reap_every", "0"),
        ("purge_older_than", "90"),
        ("purge_older_than", "0"),
        ("purge_older_than", "0d"),
        ("log_format", "xml"),
    ],
)
def test_a_wrong_setting_names_its_option_and_its_variable(name, value):
    with pytest.raises(ConfigurationError, match=f"--{name.replace('_', '-')} or TURNLOG_{name.upper()}"):
        load_settings(**{name: value})


def test_a_worker_reads_the_same_settings_as_its_parent(monkeypatch):
    settings = load_settings(purge_older_than="90d", reap_every="0.01ms", stale_after="1h30m", no_reaper=True)
    for name, value in settings.as_environment().items():
        monkeypatch.setenv(name, value)
    assert load_settings().model_dump() == settings.model_dump()


def test_the_settings_page_lists_every_setting():
    page = (ROOT / "docs/reference/settings.md").read_text()
    listed = set(re.findall(r"^\| `TURNLOG_(\w+)`", page, re.MULTILINE))
    read_by_any_store = {"ENCRYPTION_KEYS", "KEY_DB"}
    assert listed == {name.upper() for name in Settings.model_fields} | read_by_any_store
