"""The crash is a true one, it comes at every step, and a failure says where."""

import asyncio
import threading
import time

import pytest

import turnlog
from tests.support.chat import CHAT, answer, user
from tests.support.servers import wait_until
from turnlog.runner import Retry, Runner, tool
from turnlog.testing import Clock, FunctionProvider, crash_at_every_step


def serve(trial, handler, **options):
    chat = trial.store.conversation("c")
    chat.send([user("Hi.")], CHAT, agent="support")
    trial.work(lambda store: store.worker(handler, **{"agent": "support"} | options))
    return chat


def said(chat):
    return [message.text for message in chat.messages().messages if message.text]


async def reply(turn):
    await turn.append([answer("Hello.")], CHAT)


def note_of(test, kind=AssertionError, **options):
    with pytest.raises(kind) as caught:
        crash_at_every_step(**options)(test)()
    return f"{caught.value}\n{caught.value.__notes__[0]}"


def test_there_is_a_crash_on_each_side_of_each_commit(db):
    crashes = []

    @crash_at_every_step(url=db.url, schema=db.schema)
    def run(trial):
        assert said(serve(trial, reply)) == ["Hi.", "Hello."]
        crashes.append(trial.crash)

    run()
    commits = ["1 (TurnBegan, MessageAppended in 'c')", "2 (MessageAppended in 'c')", "3 (TurnEnded in 'c')"]
    assert crashes == [None, *(f"{side} commit {commit}" for commit in commits for side in ("before", "after"))]


@pytest.mark.parametrize("text", ["Hello."])
@crash_at_every_step
def test_other_parameters_are_pytests(text, trial, tmp_path):
    assert said(serve(trial, reply))[-1] == text and tmp_path.is_dir()


@crash_at_every_step
def test_the_dead_do_not_go_on_nor_clean_up(trial):
    ran = []

    async def handler(turn):
        async def background():
            while True:
                await asyncio.sleep(0.001)
                ran.append((turn.id, "background"))

        task = asyncio.create_task(background())
        try:
            await reply(turn)
            ran.append((turn.id, "next"))
        except BaseException:
            ran.append((turn.id, "except"))
            raise
        finally:
            task.cancel()
            ran.append((turn.id, "finally"))
            await turn.annotate((await turn.messages()).messages[0].id, {"cleaned": turn.id})

    chat = serve(trial, handler)
    if trial.crash and "commit 2" in trial.crash:
        began = next(event for event in chat.events() if event.type == "TurnBegan")
        dead, before = began.data["turn_id"], list(ran)
        time.sleep(0.02)
        assert ran == before and {what for turn, what in ran if turn == dead} <= {"background"}
        assert dead not in str([event.data for event in chat.events() if event.type == "MessageAnnotated"])
        assert next(e.data["reason"] for e in chat.events() if e.type == "TurnEnded") in ("expired", "resumed")


def test_a_tool_on_a_thread_has_ended_before_the_next_worker_begins_and_no_thread_is_left():
    before = set(threading.enumerate())

    @crash_at_every_step
    def run(trial):
        running = []

        def slow():
            running.append(1)
            time.sleep(0.03)
            running.pop()

        async def handler(turn):
            overlaps.append(len(running))
            await asyncio.gather(asyncio.to_thread(slow), reply(turn))

        serve(trial, handler)

    overlaps = []
    run()
    assert set(overlaps) == {0}
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_it_catches_a_tool_that_is_marked_safe_and_charges_twice():
    def test(trial):
        charges = []
        charge = tool(lambda: charges.append(7), name="charge", retry=Retry("safe"))
        model = FunctionProvider(lambda messages: ("charge", {}) if len(messages) == 1 else "Paid.")
        trial.store.conversation("c").send([user("Pay.")], CHAT, agent="support")
        trial.work(Runner(model, [charge], name="support").worker)
        assert charges == [7]

    note = note_of(test)
    assert "[7, 7]" in note and "crash before commit 3 (ToolOutputRecorded" in note and "-- the crash --" in note


def test_it_catches_a_handler_that_answers_twice():
    def test(trial):
        if said(serve(trial, reply, resume_answered=True)) != ["Hi.", "Hello."]:
            pytest.fail("Twice.")

    assert "crash after commit 2 (MessageAppended in 'c')" in note_of(test, pytest.fail.Exception)


def test_a_decision_is_cut_off_before_it_reaches_the_parent():
    crashes = []

    def once(name, arguments):
        return FunctionProvider(lambda messages: (name, arguments) if len(messages) == 1 else "Done.")

    @crash_at_every_step
    def run(trial):
        inner = Runner(once("pay", {}), [tool(lambda: "Paid.", name="pay", needs_approval=True)])
        outer = Runner(once("ask", {"task": "Pay."}), [inner.as_tool("ask", "Ask.")], name="support")
        chat = trial.store.conversation("c")
        chat.send([user("Pay.")], CHAT, agent="support")
        trial.work(outer.worker)
        assert chat.approve(chat.waiting_calls()[0].key).approved
        crashes.append((trial.crash, chat.call(trial.store.calls(conversation_id="c").calls[0].key).approved))

    run()
    assert ("before commit 10 (CallApproved in 'c')", False) in crashes and (None, True) in crashes
    assert any("before" in crash and "WorksForCall" in crash for crash, _ in crashes[1:])


def test_the_clock_skips_the_waits_of_a_handler_that_keeps_failing():
    async def handler(turn):
        raise ValueError

    @crash_at_every_step
    def run(trial):
        assert serve(trial, handler, max_tries=2).info().given_up_at

    run()


def test_a_run_that_hangs_is_named():
    note = note_of(lambda trial: serve(trial, lambda turn: asyncio.Event().wait()), timeout_seconds=0.5)
    assert "not ended within 0.5 s. A turn is still under way in 'c'" in note and "with no crash" in note


def test_an_agent_with_no_worker_is_named():
    note = note_of(lambda trial: serve(trial, reply, agent="sales"), timeout_seconds=0.2)
    assert "waits for a worker of the agent 'support'" in note


def test_a_run_that_never_ends_is_stopped():
    async def handler(turn):
        while True:
            await reply(turn)

    assert "has made 20 commits" in note_of(lambda trial: serve(trial, handler), max_commits=20)


def test_an_error_in_making_the_worker_is_raised():
    def test(trial):
        trial.work(Runner(FunctionProvider(str)).worker)

    assert "name" in note_of(test, turnlog.ConfigurationError)


def test_a_test_with_nothing_to_crash_does_not_pass():
    with pytest.raises(AssertionError, match="no step"):
        crash_at_every_step(lambda trial: None)()


async def an_async_test(trial):
    pass


@pytest.mark.parametrize(
    ("misuse", "said"),
    [
        (lambda: crash_at_every_step(an_async_test), "plain `def`"),
        (lambda: crash_at_every_step(lambda store: None), "named `trial`"),
        (lambda: crash_at_every_step(max_commits=0), "max_commits"),
        (lambda: crash_at_every_step(timeout_seconds=0), "timeout_seconds"),
        (lambda: crash_at_every_step(lambda trial: trial.work(Runner(FunctionProvider(str))))(), "runner.worker"),
        (lambda: FunctionProvider("Hello."), "function"),
        (lambda: Clock().advance(-1), "0 or more"),
    ],
)
def test_misuse_is_refused(misuse, said):
    with pytest.raises(turnlog.ConfigurationError, match=said):
        misuse()
