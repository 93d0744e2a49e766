"""The clients from npm, in Node, against two replicas."""

import json
import os
import subprocess

import pytest

from tests.ui.conftest import JS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["ai-sdk", "ag-ui"])
def test_a_protocols_own_client(replicas, tmp_path, name):
    shop = json.dumps({"folder": str(tmp_path), "replicas": replicas})
    command = ["node", "--test", "--test-force-exit", "--test-reporter=spec", f"{name}.test.js"]
    done = subprocess.run(command, cwd=JS, env=os.environ | {"SHOP": shop}, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
