"""Spans, read from the OpenTelemetry SDK's in-memory exporter."""

import asyncio
import contextvars
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from tests.runner.kit import add, adding, scripted
from turnlog.client import tracing
from turnlog.runner import Hooks, ProviderError, Retry, Runner, ScriptedProvider, ToolError, Usage, tool

pytestmark = pytest.mark.anyio


@pytest.fixture
def spans(monkeypatch):
    """Gives the finished spans whose names begin with a text, in the order of their ends."""
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    monkeypatch.delenv(tracing.CAPTURE_CONTENT, raising=False)
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing, "tracer", provider.get_tracer("turnlog"))
    return lambda name="": [span for span in exporter.get_finished_spans() if span.name.startswith(name)]


async def test_a_turn_is_one_span_over_its_requests_and_tools(spans, achat):
    def look():  # on a thread
        tracing.tracer.start_span("inside").end()

    provider = ScriptedProvider([adding(), ("look", {})], "3.", usage=Usage(10, 2, 4))
    with tracing.tracer.start_as_current_span("POST /chat") as outer:
        result = await Runner(provider, [add, look]).run(achat, "Add.")
    (turn,), (first, second), (added,) = spans("invoke_agent"), spans("chat scripted"), spans("execute_tool add")
    assert turn.parent == outer.get_span_context()
    assert all(span.parent == turn.context for span in (first, second, *spans("execute_tool")))
    assert spans("inside")[0].parent == spans("execute_tool look")[0].context
    assert (turn.kind, first.kind, added.kind) == (SpanKind.INTERNAL, SpanKind.CLIENT, SpanKind.INTERNAL)
    assert dict(turn.attributes) == {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.conversation.id": "ticket/42",
        "turnlog.turn.id": result.turn_id,
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 20,
        "gen_ai.usage.output_tokens": 4,
        "gen_ai.usage.cache_read.input_tokens": 8,
    }
    assert dict(first.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": "ticket/42",
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
        "gen_ai.usage.cache_read.input_tokens": 4,
    }
    assert dict(added.attributes) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.conversation.id": "ticket/42",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": result.tools[0].call_id,
        "turnlog.call.key": result.tools[0].key,
        "turnlog.call.attempt": 1,
    }


@pytest.mark.parametrize("setting", [None, "NO_CONTENT", "EVENT_ONLY", "false"])
async def test_failures_have_a_type_and_no_span_has_content(spans, achat, monkeypatch, setting):
    @tool(retry=Retry("safe", max_attempts=2))
    async def flaky(text: str):
        raise ToolError("secret", kind="unavailable", safe=True)

    def crash(request):
        raise RuntimeError("secret")

    if setting:
        monkeypatch.setenv(tracing.CAPTURE_CONTENT, setting)
    script = ProviderError("secret", "provider_degraded"), ["secret", ("flaky", {"text": "secret"})]
    await scripted(*script, ProviderError("secret"), tools=[flaky], instructions="secret").run(achat, "secret")
    with pytest.raises(RuntimeError):
        await scripted(crash).run(achat, "secret")
    assert [(span.name.split()[0], span.attributes.get("error.type")) for span in spans()] == [
        ("chat", "provider_degraded"),
        ("chat", None),
        ("execute_tool", "unavailable"),
        ("execute_tool", "unavailable"),
        ("chat", "provider_error"),
        ("invoke_agent", "provider_error"),
        ("chat", "RuntimeError"),
        ("invoke_agent", "RuntimeError"),
    ]
    for span in spans():
        assert (span.status.status_code is StatusCode.ERROR) == ("error.type" in span.attributes)
        assert "secret" not in span.to_json()


async def test_content_is_captured_in_the_conventions_shape_when_asked_for(spans, achat, monkeypatch):
    monkeypatch.setenv(tracing.CAPTURE_CONTENT, "SPAN_ONLY")
    result = await scripted(adding(), "3.", instructions="Be brief.").run(achat, "Add \ud83d.")
    request, added, id = spans("chat")[1].attributes, spans("execute_tool")[0].attributes, result.tools[0].call_id
    asked, *rest = json.loads(request["gen_ai.input.messages"].encode())
    assert asked["role"] == "user" and asked["parts"][0]["content"].startswith("Add ")
    assert rest == [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": id, "name": "add", "arguments": {"a": 1, "b": 2}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": "3"}]},
    ]
    assert json.loads(request["gen_ai.system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert json.loads(request["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "3."}], "finish_reason": "stop"}
    ]
    assert (json.loads(added["gen_ai.tool.call.arguments"]), added["gen_ai.tool.call.result"]) == (adding()[1], "3")


async def test_content_that_cannot_be_read_does_not_fail_the_turn(spans, achat, monkeypatch):
    monkeypatch.setenv(tracing.CAPTURE_CONTENT, "true")
    hooks = Hooks(before_request=lambda request: request.messages.append(7))
    assert (await scripted("Hello.", hooks=hooks).run(achat, "Hi.")).text == "Hello."
    assert "gen_ai.input.messages" not in spans("chat")[0].attributes


async def test_a_cancelled_turn_is_no_error(spans, achat):
    async def hang():
        task.cancel()
        await asyncio.Event().wait()

    task = asyncio.ensure_future(scripted(("hang", {}), tools=[hang]).run(achat, "Go."))
    with pytest.raises(asyncio.CancelledError):
        await task
    for (span,) in (spans("execute_tool"), spans("invoke_agent")):
        assert span.attributes["turnlog.cancelled"] and span.status.status_code is StatusCode.UNSET


async def test_a_resumed_turn_counts_only_its_own_tokens(spans, achat):
    provider = ScriptedProvider(adding(), "3.", usage=Usage(10, 2))
    runner = Runner(provider, [tool(add.function, needs_approval=True)])
    waiting = await runner.run(achat, "Add.")
    await runner.approve(achat, waiting.tools[0].key)
    assert [
        (span.attributes["gen_ai.response.finish_reasons"], span.attributes["gen_ai.usage.input_tokens"])
        for span in spans("invoke_agent")
    ] == [(("suspended",), 10), (("stop",), 10)]


def test_a_turn_has_one_span_however_many_layers_ask_for_it(spans):
    with tracing.turn_span("a", "t1"), tracing.turn_span("a", "t1"), tracing.turn_span("b", "t1"):
        pass
    assert [span.attributes["gen_ai.conversation.id"] for span in spans()] == ["b", "a"]
    assert not trace.get_current_span().get_span_context().is_valid


def test_a_span_may_be_left_in_another_context_than_it_was_entered_in(spans, caplog):
    block = tracing.turn_span("a", "t1")
    contextvars.copy_context().run(block.__enter__)
    block.__exit__(None, None, None)
    assert len(spans()) == 1 and caplog.records == []
