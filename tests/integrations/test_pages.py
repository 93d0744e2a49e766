"""The code of the docs and the examples, run as it stands."""

import asyncio
import re
import runpy
import subprocess
import sys
from itertools import takewhile

import pytest

import turnlog
from tests.support.mock_model import MockModel
from tests.support.paths import ROOT
from turnlog.integrations._shared.extras import require_private

DOCS_URL = "http://127.0.0.1:8000"
EXTRAS = {"openai-agents": "agents", "langchain": "langchain", "langgraph": "langgraph", "pydantic-ai": "pydantic_ai"}


def blocks(page, language):
    """Those under the heading for workers are run by `test_worker.py`."""
    text = (ROOT / "docs/guides" / page).read_text().partition("## Under a worker")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_frameworks_page_runs_twice_and_remembers(extra, monkeypatch, capsys):
    code = blocks(f"{extra}.md", "python")
    with MockModel() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        for _ in range(2):
            asyncio.run(asyncio.to_thread(exec, "".join(code), {"__name__": "page"}))

    assert capsys.readouterr().out == "Done.\n" * 2 and model.heard("Where is my order?") == 2
    with turnlog.connect("sqlite:///chat.db") as store:
        assert len(store.conversation("ticket-42").transcript("anthropic").messages) == 4 * len(code)


def test_the_page_for_a_loop_of_ones_own_runs(monkeypatch, capsys):
    with MockModel() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        for question in ("Where is my order?", "And my refund?"):
            names = {}
            exec(blocks("own-loop.md", "python")[0].replace("Where is my order?", question), names)

    assert capsys.readouterr().out == "Done.\n" * 2 and len(names["messages"]) == 4
    exec(blocks("own-loop.md", "python")[1], names)
    assert len(names["read"].messages) == 4


@pytest.mark.parametrize("extra", [*EXTRAS, "own-loop"])
def test_an_example_keeps_the_charge(extra, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example"])

    runpy.run_path(str(ROOT / f"examples/with_{extra.replace('-', '_')}.py"), run_name="__main__")

    printed = capsys.readouterr().out
    assert "The run failed" in printed and "saw: Charged $42." in printed and "may have run" in printed


def test_a_missing_framework_names_its_extra_and_turnlog_itself_imports_none():
    program = f"""
import importlib, sys, turnlog
turnlog.connect("sqlite:///t.db").close()
for extra, module in {EXTRAS}.items():
    assert module not in sys.modules
    sys.modules[module] = None
    try:
        importlib.import_module("turnlog.integrations." + extra.replace("-", "_"))
    except ImportError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert re.findall(r"turnlog\[(.*)\]", done.stdout) == list(EXTRAS)


def test_a_framework_that_lacks_a_private_name_is_refused_with_the_tested_version():
    require_private("openai-agents", "0.28", "agents.memory.session:_CompactionSnapshot")
    with pytest.raises(ImportError, match=r"needs agents:_gone, .* tested with openai-agents 0\.28"):
        require_private("openai-agents", "0.28", "agents:_gone")


def test_the_remote_page_runs(serve, sqlite_db, capsys):
    exec(blocks("remote.md", "python")[0].replace(DOCS_URL, serve(sqlite_db)), {})

    assert "Refund order 7." in capsys.readouterr().out


def test_each_command_of_the_curl_page_answers_as_the_page_says(serve, sqlite_db, clock):
    script = "".join(blocks("curl.md", "sh")).replace(DOCS_URL, serve(sqlite_db))
    said, checked = [], 0
    with subprocess.Popen(["sh"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as shell:
        for line in script.splitlines(keepends=True):
            if line.startswith("# "):
                shell.stdin.write("echo END\n")
                said = list(takewhile(lambda answer: answer != "END\n", shell.stdout)) or said
                assert line[2:].strip() in said[-1]
                checked += 1
            elif line.startswith("sleep "):
                clock.advance(float(line.split()[1]))
            else:
                shell.stdin.write(line)

    assert checked == script.count("\n# ") > 10


def test_the_page_on_adding_an_integration_runs(capsys):
    exec("".join(blocks("adding-an-integration.md", "python")), {"__name__": __name__})

    run = ["", "Charged.", "Done."]
    assert capsys.readouterr().out == f"{['Buy it.', *run, 'Again.', *run]}\n"
