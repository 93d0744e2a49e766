"""turnlog's own runner, crashed before and after each of its commits."""

from collections import Counter

import pytest

import turnlog
from tests.support.chat import CHAT, user
from turnlog.runner import ProviderError, Retry, Runner, ToolContext, ToolError, tool
from turnlog.testing import FunctionProvider, crash_at_every_step


async def no_sleep(seconds):
    pass


def calling(*calls):
    """It makes these calls for each request of the user's, and then repeats their outputs."""

    def decide(messages):
        asked = max(index for index, message in enumerate(messages) if message.get("content") in ("Go.", "Again."))
        outputs = [message["content"] for message in messages[asked:] if message["role"] == "tool"]
        return " ".join(outputs) if outputs else list(calls)

    return FunctionProvider(decide)


class Bank:
    """It charges whenever it is asked to, and can tell afterwards whether it has."""

    def __init__(self):
        self.charges = []

    def tool(self, name="charge", **options):
        def charge(context: ToolContext):
            self.charges.append((name, context.idempotency_key))
            return f"{name} done."

        def reconcile(call):
            return turnlog.Ran(f"{name} done.") if (name, call.idempotency_key) in self.charges else turnlog.NotRun()

        return tool(charge, name=name, reconcile=reconcile, **options)

    def check(self, trial, *names):
        """Each tool has run once, or its model was told that it has not."""
        skipped = [call.name for call in trial.store.calls(state="aborted").calls if call.outcome == "not_run"]
        assert Counter(name for name, _ in self.charges) + Counter(skipped) == Counter(names)
        assert not trial.store.calls(unsettled=True).calls
        for info in trial.store.conversations().conversations:
            assert (info.open_calls, info.inbox, info.given_up_at, info.answer_due_at) == (0, 0, None, None), info


def boss_of(runner, *more, name=None, tasks=1):
    calls = [("ask", {"task": "Go."})] * tasks + [(other.name, {}) for other in more]
    return Runner(calling(*calls), [runner.as_tool("ask", "Ask."), *more], name=name, sleep=no_sleep)


def send(trial, text="Go."):
    chat = trial.store.conversation("c")
    chat.send([user(text)], CHAT, agent="support")
    return chat


def answers(chat):
    shown = chat.messages().messages
    return [message.text for message in shown if message.role == "assistant" and message.text and not message.partial]


@crash_at_every_step
def test_parallel_tools_and_queued_messages(trial):
    bank = Bank()
    runner = Runner(calling(("a", {}), ("b", {})), [bank.tool("a"), bank.tool("b")], name="support")
    send(trial)
    chat = send(trial, "Again.")
    trial.work(runner.worker)
    bank.check(trial, *"abab")
    assert len(answers(chat)) == 2


@crash_at_every_step
def test_a_tool_that_is_retried_and_a_provider_that_fails(trial):
    keys, outages = [], [ProviderError("Busy.", "provider_degraded")]

    def flaky(context: ToolContext):
        keys.append(context.idempotency_key)
        if context.attempt == 1:
            raise ToolError("Not yet.", safe=True)
        return "Done."

    def decide(messages):
        if not any(message["role"] == "tool" for message in messages):
            return ("flaky", {})
        return outages.pop() if outages else "All done."

    runner = Runner(FunctionProvider(decide), [tool(flaky, retry=Retry("idempotent"))], name="support", sleep=no_sleep)
    chat = send(trial)
    trial.work(runner.worker)
    assert (len(set(keys)), answers(chat)) == (1, ["All done."])


@crash_at_every_step
def test_one_call_approved_one_denied_and_one_that_needs_neither(trial):
    bank = Bank()
    tools = [bank.tool("a", needs_approval=True), bank.tool("b", needs_approval=True), bank.tool("c")]
    runner = Runner(calling(*((name, {}) for name in "abc")), tools, name="support")
    chat = send(trial)
    trial.work(runner.worker)
    a, b = chat.waiting_calls()
    chat.approve(a.key)
    trial.work(runner.worker)
    chat.deny(b.key)
    trial.work(runner.worker)
    bank.check(trial, *"abc")
    assert len(answers(chat)) == 1 and chat.call(b.key).reason == "denied"


@crash_at_every_step
def test_a_run_in_a_request_is_finished_by_a_worker(trial):
    bank = Bank()
    runner = Runner(calling(("charge", {})), [bank.tool()], name="support")
    trial.request(lambda store: runner.run(store.conversation("c"), "Go."))
    trial.work(runner.worker)
    bank.check(trial, "charge")
    assert len(answers(trial.store.conversation("c"))) == 1


@pytest.mark.slow
@crash_at_every_step
def test_parallel_sub_agents_beside_a_tool(trial):
    bank = Bank()
    boss = boss_of(Runner(calling(("charge", {})), [bank.tool()]), bank.tool("own"), name="support", tasks=2)
    chat = send(trial)
    trial.work(boss.worker)
    bank.check(trial, "charge", "charge", "own")
    assert len(answers(chat)) == 1 and len(trial.store.conversations().conversations) == 3


@pytest.mark.parametrize("decision", ["approve", "deny"])
@pytest.mark.slow
def test_an_approval_two_sub_agents_down(db, decision):
    @crash_at_every_step(url=db.url, schema=db.schema)
    def run(trial):
        bank = Bank()
        boss = boss_of(boss_of(Runner(calling(("charge", {})), [bank.tool(needs_approval=True)])), name="support")
        chat = send(trial)
        trial.work(boss.worker)
        (call,) = chat.waiting_calls()
        assert not bank.charges
        getattr(chat, decision)(call.key)
        trial.work(boss.worker)
        bank.check(trial, "charge")
        assert len(answers(chat)) == 1 and len(trial.store.conversations().conversations) == 3

    run()


@pytest.mark.slow
@crash_at_every_step
def test_parallel_sub_agents_whose_approvals_come_one_by_one(trial):
    bank = Bank()
    boss = boss_of(Runner(calling(("charge", {})), [bank.tool(needs_approval=True)]), name="support", tasks=2)
    chat = send(trial)
    trial.work(boss.worker)
    first, second = chat.waiting_calls()
    for call in (first, second):
        chat.approve(call.key)
        trial.work(boss.worker)
    bank.check(trial, "charge", "charge")
    assert len(answers(chat)) == 1


@pytest.mark.slow
@crash_at_every_step
def test_a_sub_agents_approval_in_a_request(trial):
    bank = Bank()
    boss = boss_of(Runner(calling(("charge", {})), [bank.tool(needs_approval=True)]), name="support")
    trial.request(lambda store: boss.run(store.conversation("c"), "Go."))
    trial.work(boss.worker)
    chat = trial.store.conversation("c")
    (call,) = chat.waiting_calls()
    trial.request(lambda store: boss.approve(store.conversation("c"), call.key))
    trial.work(boss.worker)
    for undecided in chat.waiting_calls():  # the request had died before its decision was stored
        chat.approve(undecided.key)
    trial.work(boss.worker)
    bank.check(trial, "charge")
    assert len(answers(chat)) == 1


@pytest.mark.slow
@crash_at_every_step
def test_steering_voids_a_sub_agents_approval(trial):
    bank = Bank()
    boss = boss_of(Runner(calling(("charge", {})), [bank.tool(needs_approval=True)]), name="support")
    chat = send(trial)
    trial.work(boss.worker)
    (call,) = chat.waiting_calls()
    chat.send([user("Never mind.")], CHAT, agent="support", mode="steer")
    with pytest.raises((turnlog.Conflict, turnlog.UnknownCall)):
        chat.approve(call.key)
    trial.work(boss.worker)
    assert (bank.charges, len(answers(chat))) == ([], 1)


@pytest.mark.slow
@crash_at_every_step
def test_a_sub_agent_that_asks_twice_while_a_message_waits(trial):
    keys = set()

    @tool(retry=Retry("idempotent"), needs_approval=True)
    def pay(context: ToolContext):
        keys.add(context.idempotency_key)
        return "Paid."

    def decide(messages):
        return ("pay", {}) if sum(message["role"] == "tool" for message in messages) < 2 else "Both paid."

    def lead(messages):
        if any(message["content"] == "Thanks." for message in messages):
            return "Welcome."
        return next((m["content"] for m in messages if m["role"] == "tool"), ("ask", {"task": "Go."}))

    clerk = Runner(FunctionProvider(decide), [pay])
    boss = Runner(FunctionProvider(lead), [clerk.as_tool("ask", "Ask.")], name="support")
    send(trial)
    chat = send(trial, "Thanks.")
    for paid in range(2):
        trial.work(boss.worker)
        (call,) = chat.waiting_calls()
        assert (len(keys), len(chat.inbox())) == (paid, 1)
        chat.approve(call.key)
    trial.work(boss.worker)
    assert (len(keys), answers(chat)) == (2, ["Both paid.", "Welcome."])
