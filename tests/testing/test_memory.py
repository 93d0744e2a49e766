"""`sqlite:///:memory:`, and the guide that tells of it."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import turnlog
from tests.support.chat import CHAT, user
from tests.support.paths import ROOT
from tests.support.servers import wait_until
from turnlog.testing import Clock

MEMORY = "sqlite:///:memory:"


def test_two_stores_are_separate_and_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with turnlog.connect(MEMORY) as one, turnlog.connect(MEMORY) as other:
        one.conversation("c").append([user("Hi.")], CHAT)
        assert [len(store.conversations().conversations) for store in (one, other)] == [1, 0]
    assert not list(tmp_path.iterdir())


def test_threads_share_it_with_the_reaper_search_and_erasure():
    def talk(number):
        chat = store.conversation(f"c{number % 4}")
        for _ in range(10):
            chat.append([user("Hello.")], CHAT)
            chat.transcript(CHAT)

    with turnlog.connect(MEMORY) as store, store.reaper(every_seconds=0.01), ThreadPoolExecutor(8) as pool:
        list(pool.map(talk, range(8)))
        assert len(store.events(limit=1000).events) == 80
        store.conversation("c0").redact(["Hello"])
        store.conversation("c1").erase()
        assert {hit.conversation_id for hit in store.search("hello", limit=100).hits} == {"c2", "c3"}


def test_heartbeats_renew_a_lease():
    clock = Clock()
    with turnlog.connect(MEMORY, clock=clock) as store, (chat := store.conversation("c")).turn(lease_seconds=1) as turn:
        first = chat.info().lease_expires_at
        clock.advance(0.5)
        wait_until(lambda: chat.info().lease_expires_at > first)
        assert not turn.cancelled


@pytest.mark.slow
def test_the_guides_tests_pass(tmp_path):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/testing.md").read_text(), re.DOTALL)
    (tmp_path / "test_guide.py").write_text("\n".join(code))
    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "--disable-plugin-autoload"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
