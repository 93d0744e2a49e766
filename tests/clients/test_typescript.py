"""Runs the tests of clients/typescript, which start their own `turnlog serve` and mock model."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

CLIENT = ROOT / "clients" / "typescript"
QUICK = {"client.test.ts"}


def run(*command):
    environment = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(command, cwd=CLIENT, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def _needs_node():
    if shutil.which("node") is None:
        pytest.skip("Node is not installed, so the TypeScript client is not tested.")
    if not (CLIENT / "node_modules").exists():
        pytest.skip("The TypeScript client is not tested until you run `npm install` in clients/typescript.")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[] if path.name in QUICK else [pytest.mark.slow])
        for path in sorted(CLIENT.glob("test/*.test.ts"))
    ],
)
def test_node_tests_pass(name):
    run("node", "--import", "tsx", "--test", f"test/{name}")
