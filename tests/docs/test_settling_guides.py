"""The code of the guides and the examples, run as it stands."""

import json
import os
import re
import runpy
import subprocess
import sys

import httpx
import psycopg
import pytest

from tests.support.chat import CHAT, calls, user
from tests.support.commands import turnlog as command
from tests.support.paths import ROOT
from tests.support.receiver import SECRET
from tests.support.servers import serving
from turnlog.services.repair.reaper import Reaper

pytestmark = pytest.mark.quick_on_sqlite


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides" / page).read_text(), re.DOTALL)


def run_page(page):
    exec("".join(blocks(page, "python")), names := {"__name__": "page"})
    return names


def run_example(name):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / name], capture_output=True, text=True, timeout=200, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_guide_to_reconciling(postgres_db, capsys):
    reserve = run_page("reconciling.md")["reserve"]
    assert capsys.readouterr().out == "Charged $42.\nran\n"

    with postgres_db.connect() as store:
        chat = store.conversation("c")
        (call,) = chat.append([user(), calls("a")], CHAT).open_calls
        postgres_db.sql("CREATE TABLE reservations (key TEXT)")
        with psycopg.connect(postgres_db.url, options=f"-c search_path={postgres_db.schema}") as connection:
            reserve(store, connection, call)
        assert chat.call("a").state == "answered"
    assert postgres_db.sql("SELECT key FROM reservations") == [(call.idempotency_key,)]


def test_the_guide_to_jobs(capsys):
    run_page("jobs.md")
    assert capsys.readouterr().out.endswith("The report for May is ready.\n")


def test_the_receivers_of_the_guide_and_the_example(sqlite_db, clock, capsys):
    example = runpy.run_path(str(ROOT / "examples/receive_requests.py"))
    with (
        serving(run_page("webhooks.md")["app"]) as guide_url,
        serving(example["app"]) as example_url,
        sqlite_db.connect(clock=clock) as store,
    ):
        options = ["--secret", SECRET, *sqlite_db.arguments]
        for url in (guide_url, example_url):
            command("webhooks", "add", url + "/events", "--event", "ToolCallAborted", *options)
            assert httpx.post(url + "/events", json={}).status_code == 401
        command("reconcilers", "add", "charge", example_url + "/reconcile", *options)
        chat = store.conversation("c")
        found, lost = chat.append([user(), calls("found", "lost")], CHAT).open_calls
        example["charges"][found.idempotency_key] = "ch_1"
        clock.advance(601)
        Reaper(store._backend.engine).sweep()
        assert chat.call("found").state == "answered"
    printed = capsys.readouterr().out
    assert printed.count(lost.idempotency_key) == 2 and found.idempotency_key not in printed


def test_the_guides_payload_has_the_fields_of_a_real_one(sqlite_db, receiver):
    with sqlite_db.connect(stale_after=0) as store:
        command("webhooks", "add", receiver.url, "--event", "ToolCallAborted", "--secret", SECRET, *sqlite_db.arguments)
        store.conversation("c").append([user(), calls("a")], CHAT)
        Reaper(store._backend.engine).sweep()
    (real,), shown = receiver.taken, json.loads(blocks("webhooks.md", "json")[0])
    assert shown.keys() == real.keys() and shown["data"].keys() <= real["data"].keys()


@pytest.mark.slow
def test_the_example_of_a_payment():
    after, before = run_example("reconcile_payment.py").splitlines()
    assert after == "died-after: Charged 4200 cents." and before.endswith("The tool was not run.")


@pytest.mark.slow
def test_the_example_of_a_queue():
    printed = run_example("job_queue.py")
    assert re.search(r"key (\w+) and charged\.\n.*key \1 again\.", printed, re.DOTALL)
    assert printed.count("and charged") == 1 and printed.endswith("Charged 4200 cents.\n")
