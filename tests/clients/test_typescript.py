"""Runs the tests of clients/typescript, which start their own `turnlog serve` and mock model."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

CLIENT = ROOT / "clients" / "typescript"
PLAIN_CLIENT = "client.test.ts"  # the quick one, and the only one without the AI SDK
NODE_FOR_THE_SDK = 22


def run(*command):
    environment = os.environ | {"PYTHON": sys.executable}
    done = subprocess.run(command, cwd=CLIENT, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _needs_node():
    if shutil.which("node") is None:
        pytest.skip("Node is not installed, so the TypeScript client is not tested.")
    if not (CLIENT / "node_modules").exists():
        pytest.skip("The TypeScript client is not tested until you run `npm install` in clients/typescript.")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[] if path.name == PLAIN_CLIENT else [pytest.mark.slow])
        for path in sorted(CLIENT.glob("test/*.test.ts"))
    ],
)
def test_node_tests_pass(name):
    major = int(run("node", "--version").lstrip("v").split(".")[0])
    if name != PLAIN_CLIENT and major < NODE_FOR_THE_SDK:
        pytest.skip(f"AI SDK 7 needs Node {NODE_FOR_THE_SDK}, and this is Node {major}, so turnlog/ai is not tested.")
    run("node", "--import", "tsx", "--test", f"test/{name}")
