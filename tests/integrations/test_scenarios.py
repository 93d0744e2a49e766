import subprocess
import sys

import pytest

from tests.support.mock_model import MockModel, find_fault
from tests.support.paths import ROOT

PROMISED = {
    "SIGKILL, then a new message": "the charge's result is kept; `hang` is unknown",
    "Two requests at once": "the second is refused; charged once",
    "A result after its repair": "one output, and a notice",
    "An approval, sent twice": "refunds once",
    "An approval, after a new message": "no refund; the model is told so",
    "A retried append": "stored once",
}


def check_the_table(frameworks):
    command = [sys.executable, "-m", "benchmarks.frameworks", "with", *frameworks]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr

    header, _, *rows = (line.strip("| ").split(" | ") for line in done.stdout.strip().splitlines())
    assert header[1:] == frameworks
    assert rows == [[scenario, *[outcome] * len(frameworks)] for scenario, outcome in PROMISED.items()]
    page = (ROOT / "docs/guides/frameworks.md").read_text()
    assert all(f"| {scenario} | {outcome} |" in page for scenario, outcome in PROMISED.items())


@pytest.mark.slow
@pytest.mark.parametrize(
    "frameworks",
    [["Agents SDK", "pydantic-ai"], ["LangChain", "LangChain, no `turn`"], ["deepagents", "`StateGraph`"]],
    ids=" and ".join,
)
def test_every_scenario_ends_as_promised_and_the_docs_say_so(frameworks):
    check_the_table(frameworks)


def test_the_mock_model_notices_a_request_that_is_no_prefix_of_the_next():
    with MockModel() as model:
        model.answered = [["a"], ["a", "b"]]
        assert model.only_grew()
        model.answered.append(["a", "c", "d"])
        assert not model.only_grew()


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("roles", ["call", "output", "call output output", "call user"])
def test_the_mock_model_rejects_broken_pairing(roles, in_order):
    assert find_fault([(role, "id", "") for role in roles.split()], in_order)
    assert not find_fault([(role, "id", "") for role in ("call", "output", "user")], in_order)
