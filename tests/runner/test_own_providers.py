"""A host's own `Provider` class, in any format, with its SDK's objects."""

import pytest
from anthropic.types import TextBlock
from google.genai import types
from openai.types.chat import ChatCompletionMessage

import turnlog
from tests.runner.kit import Sleeps, add, history, logged, outputs
from turnlog.runner import Fallback, Hooks, Provider, ProviderError, Recovery, Reply, Runner, ToolError, Usage, tool

pytestmark = pytest.mark.anyio
BUSY = ProviderError("503: Busy.", "provider_degraded")


class Own(Provider):
    """A step is a reply, a message, or an error that comes after some text."""

    name = model = "own"

    def __init__(self, format, *script):
        self.format, self.script, self.requests = format, list(script), []

    async def respond(self, request, listener):
        self.requests.append(request.messages)
        if isinstance(step := self.script.pop(0), Exception):
            await listener(None, "Half")
            raise step
        return step if isinstance(step, Reply) else Reply(messages=[step])


def says(format, text=None, *calls):
    if format == "gemini":  # whose calls have no ids
        parts = [types.Part(text="Hm.", thought=True, thought_signature=b"\xff\xfe")]
        parts += [types.Part.from_function_call(name=name, args=arguments) for name, arguments in calls]
        return types.Content(role="model", parts=parts + ([types.Part(text=text)] if text else []))
    blocks = [{"reasoningContent": {"redactedContent": b"\xff\xfe"}}]
    blocks += [{"toolUse": {"toolUseId": f"t{n}", "name": name, "input": a}} for n, (name, a) in enumerate(calls)]
    return {"role": "assistant", "content": blocks + ([{"text": text}] if text else [])}


@pytest.fixture(params=["gemini", "bedrock"])
def format(request):
    return request.param


async def test_a_turn_with_calls_runs_and_its_answer_is_found_again(any_chat, format):
    provider = Own(format, says(format, None, ("add", {"a": 1}), ("add", {"a": 2})), says(format, "Done."))
    runner = Runner(provider, [add])
    assert (await runner.run(any_chat, "Add.")).text == "Done."
    assert provider.requests[0] == [{"role": "user", "parts" if format == "gemini" else "content": [{"text": "Add."}]}]
    assert ((await runner.resume(any_chat)).text, len(await outputs(any_chat))) == ("Done.", 2)
    assert "//4=" in str(provider.requests[1])
    assert (await runner.run(any_chat)).error.code == "nothing_to_answer"


async def test_half_an_answer_is_kept_and_a_resumed_turn_goes_on_from_it(achat, format):
    runner = Runner(Own(format, BUSY, says(format, "Done.")), recovery=Recovery(recipes={"provider_degraded": []}))
    await runner.run(achat, "Go.")
    await runner.resume(achat)
    assert [m["content"][:14] for m in await history(achat)] == ["Go.", "Half\n[This res", "[Recovery note", "Done."]


async def test_a_recovery_note_is_added_once_though_the_turn_is_resumed(achat, format):
    def check():
        raise ToolError("It did not pass.", scenario="verification_failed")

    def crash(request):
        if len(request.messages) > 1 and not crashed:
            crashed.append(True)
            raise ZeroDivisionError

    crashed, provider = [], Own(format, says(format, None, ("check", {})), says(format, "Done."))
    runner = Runner(provider, [check], hooks=Hooks(before_request=crash))
    with pytest.raises(ZeroDivisionError):
        await runner.run(achat, "Go.")
    assert (await runner.resume(achat)).text == "Done."
    assert str(provider.requests[1]).count("[Recovery note: verification_failed]") == 1


async def test_calls_wait_for_approval_and_go_to_a_queue(achat, format):
    def export(rows: int): ...

    queue, calls = [], [("export", {"rows": 1}), ("export", {"rows": 2}), ("add", {"a": 1})]
    tools = [tool(export, enqueue=queue.append), tool(add.function, needs_approval=True)]
    runner = Runner(Own(format, says(format, None, *calls), says(format, "Done.")), tools)
    result = await runner.run(achat, "Go.")
    assert [call.parse_arguments() for call in queue] == [{"rows": 1}, {"rows": 2}]
    assert (await runner.approve(achat, result.tools[-1].key)).text == "Done."


async def test_a_call_that_fails_its_check_is_not_enqueued_with_its_namesake(achat):
    queue, calls = [], [("add", {"a": 1}), ("add", {"a": "many"})]
    provider = Own("gemini", says("gemini", None, *calls), says("gemini", "Done."))
    result = await Runner(provider, [tool(add.function, enqueue=queue.append)]).run(achat, "Go.")
    assert (queue, [call.status for call in result.tools]) == ([], ["aborted", "aborted"])


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("openai-chat", ChatCompletionMessage(role="assistant", content="Done.")),
        ("anthropic", {"role": "assistant", "content": [TextBlock(type="text", text="Done.")]}),
        ("gemini", types.ModelContent("Done.")),
    ],
)
async def test_an_sdks_objects_are_stored_and_give_the_text(achat, format, message):
    assert (await Runner(Own(format, message)).run(achat, "Go.")).text == "Done."
    assert (await history(achat))[-1]["content"] == "Done."


@pytest.mark.parametrize(
    ("format", "reason", "ended"),
    [
        ("gemini", types.FinishReason.MAX_TOKENS, "length"),
        ("gemini", types.FinishReason.SAFETY, "refusal"),
        ("bedrock", "guardrail_intervened", "refusal"),
    ],
)
async def test_its_finish_reasons_are_understood_also_after_a_resume(achat, format, reason, ended):
    messages = [says(format, "Do")] if ended == "length" else []
    runner = Runner(Own(format, Reply(messages=messages, finish_reason=reason)))
    assert [(await runner.run(achat, "Go.")).finish_reason, (await runner.resume(achat)).finish_reason] == [ended] * 2


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        (types.ModelContent("Done."), "must be a list"),
        ([{"role": "assistant", "content": "Done."}], "role 'assistant'"),
        ([{"parts": [{"text": "Done."}]}], "model's role"),
        ([types.GenerateContentResponse(candidates=[])], "whole response"),
        ([object()], "JSON"),
    ],
)
async def test_a_mistake_in_the_class_is_raised_and_is_no_outage(achat, messages, complaint):
    providers = Own("gemini", Reply(messages=messages, usage=Usage(5, 7))), Own("gemini")
    with pytest.raises(turnlog.ConfigurationError, match=f"Own returned a Reply .* as gemini: .*{complaint}"):
        await Runner(Fallback(*providers), sleep=Sleeps()).run(achat, "Go.")
    assert await logged(achat, "RecoveryDecided") == []
    assert [event["output_tokens"] for event in await logged(achat, "ModelRequestFinished")] == [7]


async def test_an_sdks_usage_object_in_place_of_a_usage_is_named(achat):
    with pytest.raises(turnlog.ConfigurationError, match="raw_usage"):
        await Runner(Own("gemini", Reply(messages=[], usage={"tokens": 1}))).run(achat, "Go.")
