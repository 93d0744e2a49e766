import asyncio
import threading
from datetime import date
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, RootModel

import turnlog
from tests.runner.kit import Heard, add, adding, history, logged, outputs, scripted
from turnlog.domain.results import Usage
from turnlog.runner import Budget, Effect, Hooks, Runner, ScriptedProvider, ToolContext, ToolError, tool

pytestmark = pytest.mark.anyio


async def test_a_turn_runs_its_calls_and_ends_with_the_answer(any_chat):
    provider = ScriptedProvider(["Adding.", adding(1, 2), adding(3, 4)], "3 and 7.", usage=Usage(10, 2))
    heard = Heard()
    result = await Runner(provider, [add], parallel_tools=1).run(any_chat, "Add.", sink=heard)
    assert (result.finish_reason, result.text, result.rounds, result.tool_calls) == ("stop", "3 and 7.", 2, 2)
    assert result.usage == Usage(20, 4, None, None, None)
    assert [(call.status, call.output) for call in result.tools] == [("ok", 3), ("ok", 7)]
    assert await outputs(any_chat) == ["3", "7"]
    assert "".join(heard.of("text")) == "Adding.3 and 7."
    assert heard.result is result
    assert (await any_chat.info()).turn_id is None


async def test_a_round_with_one_call_is_two_commits(astore, achat):
    commits = []
    astore._sync._backend.engine.observers.append(commits.append)
    await scripted(adding(1), adding(2), "Done.").run(achat, "Add.")
    assert len(commits) == 1 + 2 * 2 + 1  # the turn's beginning, two rounds, and the answer


async def test_the_next_request_has_what_an_effects_hook_appended(achat):
    hooks = Hooks(on_effect=lambda *given: achat.append([{"role": "user", "content": "It changed."}], "openai-chat"))
    provider = ScriptedProvider(adding(), "Done.")
    await Runner(provider, [tool(add.function, effect=Effect("added"))], hooks=hooks).run(achat, "Go.")
    assert provider.requests[1].messages[-1]["content"] == "It changed."


async def test_no_budget_takes_back_a_finished_answer(achat):
    runner = Runner(ScriptedProvider("Long.", usage=Usage(10, 2)), budget=Budget(tokens=5))
    for result in (await runner.run(achat, "Go."), await runner.resume(achat)):
        assert (result.finish_reason, result.text, result.budget) == ("stop", "Long.", None)


@pytest.mark.parametrize(
    ("budget", "name", "ran"),
    [(Budget(rounds=2), "max_rounds", 2), (Budget(tool_calls=1), "tool_calls", 1), (Budget(tokens=24), "tokens", 2)],
)
async def test_a_budget_trips_when_exceeded_and_its_calls_never_run(achat, budget, name, ran):
    provider, heard = ScriptedProvider(*[adding(n) for n in range(9)], usage=Usage(10, 2)), Heard()
    result = await Runner(provider, [add], budget=budget).run(achat, "Add.", sink=heard)
    assert (heard.result.finish_reason, result.budget) == ("budget_exceeded", name)
    assert [call.status for call in result.tools] == ["ok"] * ran + ["aborted"]
    assert [(e["reason"], e["outcome"]) for e in await logged(achat, "ToolCallAborted")] == [
        ("budget_exceeded", "not_run")
    ]
    assert heard.of("round_limit") == ([2] if name == "max_rounds" else [])
    assert len(await outputs(achat)) == ran + 1


async def test_a_budget_that_is_only_met_lets_the_model_answer(achat):
    result = await scripted(*[adding(n) for n in range(10)], "Done.").run(achat, "Add.")
    assert (result.finish_reason, result.tool_calls, result.unknown_requests) == ("stop", 10, 11)
    assert result.usage.input_tokens is None


@pytest.mark.parametrize("arguments", ['{"a": 1, "b"', '{"a": "one"}', '{"a": 1, "c": 2}', "[1]", "", '{"a": NaN}'])
async def test_cut_off_or_invalid_arguments_never_run(achat, arguments):
    result = await scripted(("add", arguments), "Sorry.").run(achat, "Add.")
    assert await logged(achat, "ToolCallStarted") == []
    assert await outputs(achat) == [result.tools[0].output]
    assert "not valid. The tool was not run." in result.tools[0].output


async def test_an_unknown_tool_gets_an_error_that_names_it(achat):
    await scripted(("subtract", {}), "Sorry.").run(achat, "Go.")
    assert await outputs(achat) == ["Error (invalid_request): There is no tool 'subtract'. The tools are: add."]


@pytest.mark.parametrize("error", [KeyError("the password"), StopIteration("the password"), SystemExit("the password")])
async def test_the_model_reads_a_declared_failure_and_nothing_of_an_exception(achat, caplog, error):
    def refuse():
        raise ToolError("Order 7 is closed.", kind="permission_denied")

    def crash():
        raise error

    await scripted(("refuse", {}), ("crash", {}), "Sorry.", tools=[refuse, crash]).run(achat, "Go.")
    assert await outputs(achat) == [
        "Error (permission_denied): Order 7 is closed.",
        "Error (internal): The tool failed with an internal error.",
    ]
    assert "the password" in caplog.text


async def test_calls_run_side_by_side_up_to_the_limit_and_a_serial_one_alone(achat):
    running, seen, pair = set(), [], asyncio.Barrier(2)

    async def work(n: int):
        running.add(n)
        await pair.wait()
        seen.append(len(running))
        await pair.wait()
        running.remove(n)

    @tool(serial=True)
    async def alone():
        return [len(running), len(seen)]

    works = [("work", {"n": n}) for n in range(6)]
    runner = scripted([*works[:4], ("alone", {}), *works[4:]], "Done.", tools=[work, alone], parallel_tools=2)
    result = await runner.run(achat, "Go.")
    assert seen == [2] * 6
    assert result.tools[4].output == [0, 4]


async def test_an_async_tool_that_passes_its_timeout_gets_an_error_output(achat):
    slow = tool(asyncio.Event().wait, timeout_seconds=0.01)
    (call,) = (await scripted(("wait", {}), "Sorry.", tools=[slow]).run(achat, "Go.")).tools
    assert (call.status, call.failure.kind, await outputs(achat)) == ("error", "timeout", [call.output])


@pytest.mark.parametrize("effect", [None, Effect("card.charged")])
async def test_a_thread_that_passes_its_timeout_is_on_record_at_once_and_delivers_late(astore, achat, effect):
    release = threading.Event()
    slow = tool(lambda: release.wait() and "charged", name="charge", timeout_seconds=0.2, effect=effect)
    try:
        (call,) = (await scripted(("charge", {}), "Sorry.", tools=[slow]).run(achat, "Go.")).tools
        assert (call.status, call.failure.kind, await outputs(achat)) == ("aborted", "timeout", [call.output])
        assert [event["failure"] for event in await logged(achat, "ToolAttemptFinished")] == ["timeout"]
    finally:
        release.set()
    while not await logged(achat, "LateOutputRecorded"):
        await asyncio.sleep(0.01)
    assert "charged" in (await history(achat))[-1]["content"]
    assert len(await logged(achat, "EffectPublished")) == bool(effect)
    assert [(row.calls, row.errors) for row in (await astore.health()).tools] == [(1, 1)]


async def test_pydantic_makes_the_schema_and_the_arguments(achat):
    class Line(BaseModel):
        due: date

    @tool
    def order(
        line: Line,
        context: ToolContext,
        schema: Annotated[int, Field(gt=0)] = 1,
        note: str = Field("none", description="Why."),
    ):
        """Place an order."""
        return {"line": line, "schema": schema, "note": note, "user": context.context}

    assert order.description == "Place an order."
    assert list(order.parameters["properties"]) == ["line", "schema", "note"]
    assert order.parameters["required"] == ["line"]
    assert order.parameters["properties"]["note"]["description"] == "Why."
    runner = scripted(("order", {"line": {"due": "2027-01-02"}}), "Done.", tools=[order])
    result = await runner.run(achat, "Go.", context="ann")
    assert result.tools[0].output == {"line": {"due": "2027-01-02"}, "schema": 1, "note": "none", "user": "ann"}


async def test_a_result_that_cannot_be_stored_is_an_error_that_says_the_tool_ran(sqlite_db):
    tools = [tool(lambda: object(), name="odd"), tool(lambda: "x" * 5000, name="large")]
    async with turnlog.aconnect(sqlite_db.url, limits=turnlog.Limits(max_bytes=2000)) as store:
        result = await scripted([("odd", {}), ("large", {})], "Sorry.", tools=tools).run(store.conversation("c"), "Go.")
    assert [call.failure.kind for call in result.tools] == ["internal", "resource_limit"]
    assert all("The tool ran" in call.output for call in result.tools)


@pytest.mark.parametrize(
    ("value", "stored"), [(None, "null"), (RootModel(None), "null"), (1e999, "Infinity"), ([1e999], '["Infinity"]')]
)
async def test_a_result_that_json_would_write_as_null_is_still_an_output(achat, value, stored):
    await scripted(("odd", {}), "Done.", tools=[tool(lambda: value, name="odd")]).run(achat, "Go.")
    assert await outputs(achat) == [stored]


async def test_an_effect_whose_data_fails_does_not_cost_the_result(achat, caplog):
    broken = tool(add.function, effect=Effect("added", lambda given, output: given["c"]))
    await scripted(adding(), "Done.", tools=[broken]).run(achat, "Go.")
    assert (await outputs(achat), await logged(achat, "EffectPublished")) == (["3"], [])
    assert "KeyError" in caplog.text


async def test_a_float_argument_must_be_finite(achat):
    def wait(seconds: float): ...

    calls = [("wait", '{"seconds": "nan"}'), ("wait", '{"seconds": "inf"}')]
    result = await scripted(calls, "Sorry.", tools=[wait]).run(achat, "Go.")
    assert ["finite" in call.output for call in result.tools] == [True, True]


async def test_an_effect_is_published_with_a_success_and_only_then(any_chat):
    @tool(effect=Effect("workspace.file.changed", lambda given, output: {"workspace": "w1", "path": given["path"]}))
    def write(path: str):
        if path == "/":
            raise ToolError("That is a folder.")

    published = []
    hooks = Hooks(on_effect=lambda call, name, data: published.append((name, data)))
    calls = [("write", {"path": "a.txt"}), ("write", {"path": "/"})]
    await scripted(calls, "Done.", tools=[write], hooks=hooks).run(any_chat, "Go.")
    assert published == [("workspace.file.changed", {"workspace": "w1", "path": "a.txt"})]
    assert [(e["name"], e["data"]) for e in await logged(any_chat, "EffectPublished")] == published


async def test_hooks_see_each_request_and_stream_event_and_can_refuse_a_call(achat):
    async def before_request(request):
        request.messages.append({"role": "user", "content": "It is Friday."})

    def before_tool(call, arguments, context):
        if arguments["a"] == 13:
            raise ToolError("Not 13.")
        return arguments["a"] != 666

    events, provider = [], ScriptedProvider([adding(1), adding(13), adding(666)], "All done.")
    hooks = Hooks(before_request=before_request, on_stream_event=events.append, before_tool=before_tool)
    result = await Runner(provider, [add], hooks=hooks).run(achat, "Go.")
    assert [call.status for call in result.tools] == ["ok", "aborted", "aborted"]
    assert result.tools[1].output == "This tool call was denied. The tool was not run. Not 13."
    assert events == [{"content": "All "}, {"content": "done."}]
    assert b"Friday" in provider.requests[1].messages_json
    assert "Friday" not in str(await history(achat))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tool(lambda: 1), "A tool's name"),
        (lambda: tool(lambda *rest: 1, name="a"), "by name"),
        (lambda: tool(add.function, retry="safe"), "Retry"),
        (lambda: scripted(tools=[add, add]), "Two tools have the name add"),
        (lambda: Budget(rounds=-1), "whole number"),
        (lambda: scripted(budget=5), "budget must be a Budget"),
        (lambda: Effect(""), "An effect cannot be named"),
        (lambda: Runner("gpt"), "must be a provider"),
    ],
)
def test_a_wrong_setting_is_refused_when_it_is_made(make, words):
    with pytest.raises(turnlog.ConfigurationError, match=words):
        make()


async def test_an_optional_context_is_given_and_hidden_from_the_model(achat):
    @tool
    def whoami(context: ToolContext | None = None) -> str:
        return context.context

    result = await Runner(ScriptedProvider(("whoami", {}), "Done."), [whoami]).run(achat, "Who?", context="ada")
    assert (whoami.parameters["properties"], result.tools[0].output) == ({}, "ada")
