import json
import subprocess
import sys
import time

import openai
import pytest

import turnlog
from tests.runner import victim
from tests.runner.kit import history, logged, outputs
from tests.runner.mock import Says

pytestmark = pytest.mark.anyio


def policy(body):
    if len(body["messages"]) == 1:
        return Says(calls=[("email", {}), ("charge", {}), ("verify", {})], thinking="A")
    return Says("Done.", thinking="B")


@pytest.mark.slow
async def test_a_turn_killed_at_any_step_resumes_and_loses_and_repeats_nothing(db, model, tmp_path):
    model.policy, base_url = policy, model.url + "/v1"
    command = [sys.executable, victim.__file__, base_url, tmp_path, db.url, *filter(None, [db.schema])]
    subprocess.run(command, check=True, timeout=300)
    steps = {path.stem: path.read_text() for path in tmp_path.glob("*.step")}
    assert set(steps.values()) == {
        "MessageAppended",
        "streaming",
        "ToolCallStarted",
        "in email",
        "email has acted",
        "in charge",
        "charge has acted",
        "RetryScheduled",
        "asleep",
        "ToolAttemptFinished",
        "RecoveryDecided",
        "TurnEnded",
    }

    later = turnlog.aconnect(db.url, schema=db.schema, clock=lambda: time.time() + 31)
    async with later as store, openai.AsyncOpenAI(base_url=base_url, api_key="test") as client:
        for number, step in steps.items():
            chat, diary = store.conversation(number), tmp_path / f"{number}.diary"
            finished = [event["message"]["content"] for event in await logged(chat, "ToolOutputRecorded")]
            started = len(await logged(chat, "ToolCallStarted"))
            result = await victim.make_runner(client, diary).resume(chat)
            assert (result.text, result.rounds, result.tool_calls) == ("Done.", 2, 3), step
            note, _ = (await history(chat))[5:]
            assert note["content"].startswith("[Recovery note: verification_failed]"), step
            assert len(await logged(chat, "RecoveryDecided")) == 1, step
            email, charge, _ = await outputs(chat)
            acts = [json.loads(line) for line in diary.read_text().splitlines()]
            emails = sum(name == "email" for name, _ in acts)
            if started and not finished:
                assert "the tool may have run" in email and emails == (step == "email has acted"), step
            else:
                assert (email, emails) == ("sent", 1), step
            assert charge == "charged" and len({key for name, key in acts if name == "charge"}) == 1, step
            if "charged" in finished:
                assert len(acts) == 3, step
    assert model.rejected == []
