import os
import re
import subprocess
import sys

import httpx
import pytest

from tests.runner.kit import read_sse, said
from tests.runner.mock import Says
from tests.support.chat import sendable
from tests.support.paths import ROOT
from tests.support.servers import wait_until


def example(name, db, *more):
    return [sys.executable, ROOT / "examples" / name, "--db", db.url, *more]


def pointing_at(model):
    return os.environ | {"OPENAI_BASE_URL": model.url + "/v1", "OPENAI_API_KEY": "test"}


@pytest.fixture
def chat_server(model, sqlite_db, tmp_path):
    log = tmp_path / "server.log"
    with log.open("w") as output:
        command = example("chat_server.py", sqlite_db, "--port", "0")
        process = subprocess.Popen(command, env=pointing_at(model), stdout=output, stderr=output)
    try:
        wait_until(lambda: "http://" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield re.search(r"http://[\d.]+:\d+", log.read_text())[0]
    finally:
        process.terminate()
        process.wait(30)
    assert "Traceback" not in log.read_text()


@pytest.mark.slow
def test_a_client_that_disconnects_mid_tool_leaves_a_sendable_conversation(chat_server, model, sqlite_db):
    model.script = [Says(calls=[("sleep", {"seconds": 250}), ("add", {"a": 2, "b": 3})]), Says("It was 5.")]
    url = f"{chat_server}/chat/ticket-1"
    with httpx.stream("POST", url, json={"message": "Add, and sleep."}, timeout=60) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        next(line for line in response.iter_lines() if line == "event: tool_result")

    with sqlite_db.connect() as store:
        chat = store.conversation("ticket-1")
        wait_until(lambda: chat.info().turn_id is None)  # no reaper runs, so only the turn itself can have ended it
        finished, cancelled = [message["content"] for message in sendable(chat)[2:]]
    assert finished == "5" and "cancelled" in cancelled

    assert said(read_sse(httpx.post(url, json={"message": "And?"}, timeout=60).text)) == "It was 5."
    assert model.rejected == []

    def post(body):
        return httpx.post(url, content=body, headers={"content-type": "application/json"}, timeout=60)

    for body in ("{}", '{"message": " "}', '{"message": NaN}', r'{"message": ["\ud83d"]}'):
        assert post(body).status_code == 422
    model.script = [Says("Half an emoji.")]
    assert said(read_sse(post(r'{"message": "\ud83d"}').text)) == "Half an emoji."


@pytest.mark.slow
def test_the_browser_example_answers_a_client_tool_and_approves_a_refund(sqlite_db):
    printed = subprocess.run(
        example("browser_approval.py", sqlite_db), capture_output=True, text=True, check=True
    ).stdout
    assert [line.partition(":")[0] for line in printed.splitlines()] == ["browser", "person", "server", "model"]
    assert "refunding order 7" in printed and "model: Your order has been refunded." in printed


@pytest.mark.slow
def test_the_scheduled_example_run_twice_asks_for_one_report(model, sqlite_db):
    model.policy = lambda body: Says("Half full.") if len(body["messages"]) > 1 else Says(calls=[("disk_usage", {})])
    for _ in range(2):
        ran = subprocess.run(example("scheduled_turn.py", sqlite_db), env=pointing_at(model), capture_output=True)
        assert (ran.returncode, ran.stdout) == (0, b"Half full.\n"), ran.stderr
    with sqlite_db.connect() as store:
        assert len(model.requests) == 2 * len(store.conversations().conversations)  # two only across midnight
    assert '"free"' in model.requests[1]["messages"][-1]["content"]


@pytest.mark.slow
def test_the_tracing_example_prints_the_tree_that_its_guide_shows(sqlite_db):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    ran = subprocess.run(example("tracing.py", sqlite_db), env=environment, capture_output=True, text=True)
    assert f"```text\n{ran.stdout}```" in (ROOT / "docs/guides/tracing.md").read_text(), ran.stderr


@pytest.mark.parametrize("page", ["guides/runner.md", "reference/usage.md"])
def test_the_programs_of_a_docs_page_print_what_it_shows(page, tmp_path):
    """Each block that is followed by its output goes on from those before it."""
    blocks = re.findall(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", (ROOT / "docs" / page).read_text())
    code, shown = map("".join, zip(*blocks, strict=True))
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == shown, ran.stderr
