"""`turnlog work`, as real processes."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import turnlog
from tests.support.chat import CHAT, calls, user
from tests.support.servers import run_turnlog, server_process, wait_until
from turnlog.cli.work import _load_runner
from turnlog.services.api_keys import Keyring

AGENT = """
import time
from pathlib import Path

from turnlog.runner import Retry, Runner, tool
from turnlog.testing import FunctionProvider


@tool(retry=Retry("safe"))
def look_up():
    with open("runs", "a") as runs:
        runs.write("x")
    while Path("hold").exists():
        time.sleep(0.01)
    return "Found."


model = FunctionProvider(lambda messages: "Done." if messages[-1]["role"] == "tool" else ("look_up", {}))
runner = Runner(model, [look_up], name="support", lease_seconds=2)
nameless = Runner(model)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_agent.py").write_text(AGENT)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(tmp_path):
    """Start a worker, and wait until it works. `-P` keeps the folder off the path, as the installed command does."""
    started = []

    def start(*arguments, **variables):
        log = tmp_path / f"worker-{len(started)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-P", "-m", "turnlog", "work", "my_agent:runner", *arguments]
            started.append(process := subprocess.Popen(command, stderr=output, env=os.environ | variables))
        process.log = log.read_text
        wait_until(lambda: "Working as" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def send_and_hold(store):
    Path("hold").touch()
    chat = store.conversation("c")
    chat.send([user("Look.")], CHAT, agent="support")
    wait_until(Path("runs").exists)
    return chat


def wait_for_answer(chat):
    wait_until(lambda: [message.text for message in chat.messages().messages][-1:] == ["Done."])


def types(chat):
    return [event.type for event in chat.events()]


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_tool_finish_and_the_next_worker_answers(db, start, stop):
    first = start(*db.arguments)
    db.template = None
    with db.connect() as store:
        chat = send_and_hold(store)
        first.send_signal(stop)
        wait_until(lambda: "Handing turns over" in first.log())
        Path("hold").unlink()
        assert first.wait(60) == 0 and "Traceback" not in first.log()
        assert types(chat)[-1] == "TurnLeft"
        start(*db.arguments)
        wait_for_answer(chat)
    assert Path("runs").read_text() == "x"


@pytest.mark.slow
def test_a_tool_that_hangs_on_its_thread_does_not_keep_the_process(start):
    worker = start(TURNLOG_DRAIN_SECONDS="0", TURNLOG_DB="sqlite:///other.db", TURNLOG_TENANT="acme")
    with turnlog.connect("sqlite:///other.db", tenant="acme") as store:
        chat = send_and_hold(store)
        worker.terminate()
        assert worker.wait(60) == 0 and "TurnLeft" in types(chat)


@pytest.mark.slow
def test_a_second_signal_stops_at_once_and_counts_as_a_death(start):
    worker = start("--drain-seconds", "600")
    with turnlog.connect() as store:
        chat = send_and_hold(store)
        worker.terminate()
        wait_until(lambda: "Handing turns over" in worker.log())
        worker.send_signal(signal.SIGINT)
        assert worker.wait(60) == 130 and "TurnLeft" not in types(chat)
        start("--max-tries", "1")
        wait_until(lambda: chat.info().given_up_at)


@pytest.mark.slow
def test_it_can_answer_and_reap_for_all_tenants(start):
    with turnlog.connect() as store:
        asked, abandoned = (store.scoped(tenant=tenant).conversation("c") for tenant in ("acme", "globex"))
        asked.send([user("Look.")], CHAT, agent="support")
        abandoned.append([user("Look."), calls("a")], CHAT)
        start("--all-tenants", "--stale-after", "0", "--reap-every", "100ms")
        wait_for_answer(asked)
        wait_until(lambda: abandoned.call("a").state == "aborted")


@pytest.mark.slow
def test_on_a_database_it_runs_the_reaper(start):
    with turnlog.connect() as store:
        call = {"id": "a", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        chat = store.conversation("abandoned")
        chat.append([user("Look."), {"role": "assistant", "tool_calls": [call]}], CHAT)
        start("--stale-after", "0", "--reap-every", "100ms")
        wait_until(lambda: chat.call("a").state == "aborted")


@pytest.mark.slow
def test_on_a_server_it_needs_a_writers_key(sqlite_db, start, tmp_path):
    with closing(sqlite_db.open_engine()) as engine:
        keys = {role: Keyring(engine).create("default", role) for role in ("reader", "writer")}
    with server_process(tmp_path / "server.log", *sqlite_db.arguments) as server, sqlite_db.connect() as store:
        for key in ("", "wrong", keys["reader"]):
            done = run_turnlog("work", "my_agent:runner", "--db", server.url, env=os.environ | {"TURNLOG_API_KEY": key})
            assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "key" in done.stderr, done.stderr
        worker = start("--db", server.url, TURNLOG_API_KEY=keys["writer"])
        chat = send_and_hold(store)
        Path("hold").unlink()
        wait_for_answer(chat)
        worker.terminate()
        assert worker.wait(60) == 0


@pytest.mark.parametrize(
    ("target", "source", "said"),
    [
        ("my_agent", "", "not MODULE:RUNNER"),
        ("my_agent.py:runner", "", "not MODULE:RUNNER"),
        ("app/agents:runner", "", "not MODULE:RUNNER"),
        ("no_such.agents:runner", "", "There is no module no_such.agents in"),
        ("my_agent:other", "", "has no attribute 'other'"),
        ("my_agent:model", "", "of the type FunctionProvider"),
        ("my_agent:nameless", "", "has no name"),
        (
            "broken:runner",
            "\nimport no_such",
            r"raised ModuleNotFoundError at .*broken.py:2: No module named 'no_such'$",
        ),
        ("broken:runner", "raise ValueError('a\\nb')", r"raised ValueError at .*broken.py:1: a b$"),
        ("broken:runner", "raise SystemExit(0)", "raised SystemExit"),
        ("broken:runner", "def (", r"raised SyntaxError: .*broken.py, line 1"),
    ],
)
def test_what_cannot_be_run_is_refused_in_one_line(target, source, said, monkeypatch):
    Path("broken.py").write_text(source)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(turnlog.ConfigurationError, match=said):
        _load_runner(target)
    sys.modules.pop("my_agent", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["my_agent:nameless"], "has no name"),
        (["my_agent:runner", "--db", "sqlite:///:memory:"], "memory"),
        (["my_agent:runner", "--all-tenants", "--tenant", "acme"], "--all-tenants"),
        (["my_agent:runner", "--all-tenants", "--db", "http://127.0.0.1:1"], "--all-tenants"),
        (["my_agent:runner", "--db", "sqlite:///missing/turnlog.db"], "Cannot open"),
    ],
)
def test_a_refusal_exits_2_and_leaves_no_database(arguments, said):
    done = run_turnlog("work", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and said in done.stderr
    assert not Path("turnlog.db").exists()
