import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.paths import ROOT

JS = ROOT / "tests/ui/js"


@pytest.fixture
def node():
    if shutil.which("node") is None or not (JS / "node_modules").exists():
        pytest.skip("The front ends are not tested until you run `npm install` in tests/ui/js, under Node 22.")


@pytest.fixture
def replicas(node, db, tmp_path):
    db.connect().close()
    command = [sys.executable, "-m", "tests.ui.shop", tmp_path, db.url, *filter(None, [db.schema])]
    with ExitStack() as stack:
        started = []
        for _ in range(2):
            started.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)))
            stack.callback(started[-1].kill)
        yield [{"pid": process.pid, "url": process.stdout.readline().strip()} for process in started]
