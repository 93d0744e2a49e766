import os
import re

import pytest

from tests.support.servers import run_turnlog


@pytest.mark.slow
def test_the_demo_kills_a_real_worker_keeps_its_finished_tool_and_leaves_nothing_behind(tmp_path):
    # A database in the environment is somebody's real one, and the demo must not go near it.
    environment = os.environ | {"TMPDIR": str(tmp_path), "TURNLOG_DB": "sqlite:///real.db", "COLUMNS": "200"}
    done = run_turnlog("demo", cwd=tmp_path, env=environment)
    assert (done.returncode, done.stderr) == (0, "")

    _, killing, before, repair, after, charging, reconciled, sent, finished = re.split(r"\n\d\. ", done.stdout)
    worker = re.search(r"SIGKILL to process (\d+) \(exit status -9\)", killing)
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker[1]), 0)
    assert "output   [call_1] Refunded" in before and "output   [call_2]" not in before
    assert "[call_2] email_customer: reason hanging, outcome unknown" in repair
    assert "output   [call_1] Refunded" in after
    assert re.search(r"output   \[call_2\] .* may have run.*\n   user     Did that go through", after)
    key = re.search(r"idempotency key (\w+)\n.*exit status -9", charging)[1]
    assert key in reconciled and "output   [call_1] Charged $19.00." in reconciled and "unknown" not in reconciled
    assert "refund_order is running" in sent and "exit status -9" in sent
    assert "is running" not in finished and "model    Done: $12.00" in finished
    assert not list(tmp_path.iterdir())
