import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.frameworks.model import find_fault

ROOT = Path(__file__).parents[2]
PROMISED = {
    "SIGKILL, then a new message": "the charge's result is kept; `hang` is unknown",
    "Two requests at once": "the second is refused; charged once",
    "A result after its repair": "one output, and a notice",
    "An approval, sent twice": "refunds once",
    "An approval, after a new message": "no refund; the model is told so",
    "A retried append": "stored once",
}


def test_every_scenario_ends_as_promised_in_every_framework_and_the_docs_say_so():
    command = [sys.executable, "-m", "benchmarks.frameworks", "with"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr

    rows = [line.strip("| ").split(" | ") for line in done.stdout.strip().splitlines()[2:]]
    assert rows == [[scenario, *[outcome] * 5] for scenario, outcome in PROMISED.items()]
    assert done.stdout.strip() in (ROOT / "docs/guides/frameworks.md").read_text()


@pytest.mark.parametrize("in_order", [True, False])
@pytest.mark.parametrize("roles", ["call", "output", "call output output", "call user"])
def test_the_mock_model_rejects_broken_pairing(roles, in_order):
    assert find_fault([(role, "id", "") for role in roles.split()], in_order)
    assert not find_fault([(role, "id", "") for role in ("call", "output", "user")], in_order)
