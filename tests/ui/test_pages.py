"""The guides' server and pages, in Chromium."""

import os
import re
import signal
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.paths import ROOT
from tests.support.servers import serving, wait_until
from tests.ui.conftest import JS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("node")]


def block(guide, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/guides" / guide).read_text(), re.DOTALL)[1]


def build(guide, language, folder):
    flags = ["--bundle", "--format=esm", "--jsx=automatic", "--loader=jsx", f"--outfile={folder}/page.js"]
    command = [JS / "node_modules/.bin/esbuild", *flags]
    subprocess.run(command, input=block(guide, language), cwd=JS, text=True, check=True, timeout=120)
    (folder / "index.html").write_text('<meta charset="utf-8"><script type="module" src="page.js"></script>')


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def click(page, name):
    page.get_by_role("button", name=name).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    click(page, "Send")


def shows(page, *texts):
    expect(page.locator("p")).to_have_text(list(texts))


@pytest.mark.parametrize(("guide", "language"), [("use-chat.md", "jsx"), ("ag-ui.md", "js")])
def test_a_guides_server_and_page(page, tmp_path, monkeypatch, guide, language):
    monkeypatch.chdir(tmp_path)
    build(guide, language, tmp_path / "static")
    exec(block("use-chat.md", "python"), program := {"__name__": "app"})
    with serving(program["app"]) as url:
        page.goto(url)
        say(page, "Refund <b>it</b>.")
        expect(page.get_by_role("button", name="Approve")).to_be_visible()
        with page.expect_request_finished(lambda request: request.url.endswith(("/stream", "/ag-ui"))):
            page.reload()
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()  # the replay has drawn the buttons anew
        click(page, "Approve")
        expect(page.locator("main")).to_contain_text(re.compile(r"Refund <b>it</b>\..*Order 7 is refunded\."))


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_use_chat_on_two_replicas(page, replicas, tmp_path):
    build("use-chat.md", "jsx", tmp_path)
    page.goto(replicas[0]["url"])
    say(page, "slow refresh")
    shows(page, "slow refresh", "One two")
    chat = "/#" + page.url.partition("#")[2]
    page.goto(replicas[1]["url"] + chat)
    shows(page, "slow refresh", "One two")
    (tmp_path / "refresh").touch()
    shows(page, *(said := ["slow refresh", "One two three four."]))

    say(page, "refund 5")
    click(page, "Approve")
    shows(page, *(said := [*said, "refund 5", "Let me see. Result: Refunded 5."]))

    say(page, "slow stop")
    shows(page, *said, "slow stop", "One two")
    click(page, "Stop")
    shows(page, *said, "slow stop", "One two (cut off)")
    (tmp_path / "stop").touch()
    click(page, "Regenerate")
    shows(page, *(said := [*said, "slow stop", "One two three four."]))

    say(page, "slow kill")
    worker = int(wait_until(lambda: (tmp_path / "kill.pid").exists() and (tmp_path / "kill.pid").read_text()))
    page.goto("about:blank")
    page.goto(next(replica["url"] for replica in replicas if replica["pid"] != worker) + chat)
    shows(page, *said, "slow kill", "One two")
    os.kill(worker, signal.SIGKILL)
    (tmp_path / "later").touch()
    (tmp_path / "kill").touch()
    shows(page, *said, "slow kill", "One two three four.")
    assert (tmp_path / "ledger").read_text() == "5\n"
