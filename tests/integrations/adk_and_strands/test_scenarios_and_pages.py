import asyncio
import re
import runpy
import sys

import pytest

import turnlog
from tests.integrations.test_scenarios import ROOT, check_the_table


def test_every_scenario_ends_as_promised_and_the_docs_say_so():
    check_the_table(["ADK", "Strands"])


@pytest.mark.parametrize(("page", "conversation"), [("adk", "adk/support/ada/ticket-42"), ("strands", "ticket-42")])
def test_a_guide_runs_twice_and_remembers(page, conversation, model, monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / f"docs/guides/{page}.md").read_text(), re.DOTALL))

    for _ in range(2):
        asyncio.run(asyncio.to_thread(exec, code, {"__name__": "page"}))

    assert capsys.readouterr().out.split() == ["Done."] * 2 and model.heard("Where is my order?") == 2
    with turnlog.connect("sqlite:///chat.db") as store:
        assert len(store.conversation(conversation).transcript("anthropic").messages) == 4


@pytest.mark.parametrize("name", ["adk", "strands"])
def test_an_example_keeps_the_charge(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["example"])

    runpy.run_path(str(ROOT / f"examples/with_{name}.py"), run_name="__main__")

    printed = capsys.readouterr().out
    assert "timed out" in printed and "saw: Charged $42." in printed and "may have run" in printed
