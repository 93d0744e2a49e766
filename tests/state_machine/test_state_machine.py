"""Every public write, in mixed formats, from two stores whose caches make each other stale, against the model.

TURNLOG_TEST_EXAMPLES sets the number of sequences. For thousands, also pass `-o faulthandler_timeout=0`.
"""

import os

import pytest
from hypothesis import seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.state_machine.syncs import Machine
from turnlog.client.embedded import Embedded
from turnlog.services.context import Caller

EXAMPLES = int(os.environ.get("TURNLOG_TEST_EXAMPLES", 40))
MUST_HAPPEN = {
    "recorded",
    "late",
    "turn_in_progress",
    "hanging",
    "expired",
    "not_run",
    "stopped",
    "settled ran",
    "corrected",
    "rewind",
    "left an act",
    "summarised",
    "shortened",
    "redacted",
    "overwritten after a hold",
    "synced",
    "branched",
    "list refused",
    "taken up",
    "steered",
    "sent an edit",
    "withdrawn",
    "attended",
    "resumed",
    "owed",
    "given up",
    "decided below",
}


@pytest.mark.parametrize("db", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)], indirect=True)
def test_the_store_does_what_the_model_does(db, clock):
    backends = [Embedded(db.open_engine(clock=clock), Caller("default", "test", "admin")) for _ in range(2)]
    seen = set()

    def machine():
        return Machine(db, backends, clock, seen)

    try:
        # Hypothesis draws on the source's constants, so an edit changes the sequences, and a batch may miss a case.
        for batch in range(13):
            examples = max(1, EXAMPLES // 4) if batch else EXAMPLES
            run_state_machine_as_test(
                seed(batch)(machine) if batch else machine,
                settings=settings(max_examples=examples, stateful_step_count=60, report_multiple_bugs=False),
            )
            if seen >= MUST_HAPPEN:
                break
    finally:
        for backend in backends:
            backend.close()
    assert seen >= MUST_HAPPEN, "the runs were too shallow"
