"""How particular providers stream, stop and fail, through the real SDK clients."""

import json
from unittest.mock import MagicMock

import pytest

from tests.runner.kit import adding, history, logged, scripted
from tests.runner.mock import Chat, Fails, Messages, Raw, Responses, Says, chunk
from turnlog.runner import Anthropic, OpenAIChat, OpenAIResponses, ProviderError, Recovery

pytestmark = pytest.mark.anyio
CALL = chunk({"tool_calls": [{"index": 0, "id": "x", "function": {"name": "add", "arguments": '{"a": 1}'}}]}, "stop")


def ending_with(api, step, reason):
    """A stream whose finish reason is a provider's own word."""
    events = list({OpenAIChat: Chat, OpenAIResponses: Responses, Anthropic: Messages}[api].events(step))
    if api is OpenAIChat:
        events[-2]["choices"][0]["finish_reason"] = reason
    elif api is Anthropic:
        events[-2]["delta"]["stop_reason"] = reason
    else:
        events[-1]["response"] |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return Raw(events)


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses])
@pytest.mark.parametrize(
    ("host", "profile"), [("api.openai.com", "openai"), ("shop.openai.azure.com", "openai"), ("127.0.0.1", None)]
)
def test_openais_own_limits_apply_only_on_its_hosts(api, host, profile):
    assert api("m", client=MagicMock(**{"base_url.host": host})).profile == profile


def thought(text=None, index=0, **more):
    return {"type": "reasoning.text", "index": index} | ({} if text is None else {"text": text}) | more


def sealed(data):
    return {"type": "reasoning.encrypted", "index": 0, "data": data}


def summary(text):
    return {"type": "reasoning.summary", "index": 0, "summary": text}


@pytest.mark.parametrize(
    ("fragments", "whole"),
    [
        ([thought("Use ", signature=""), thought("it."), thought(signature="s")], [thought("Use it.", signature="s")]),
        ([thought("A"), thought("B", 1), thought("C", 1)], [thought("A"), thought("BC", 1)]),
        ([thought("A", signature="s"), thought("B")], [thought("A", signature="s"), thought("B")]),
        ([summary("A"), summary("B"), sealed("x"), sealed("y")], [summary("AB"), sealed("x"), sealed("y")]),
    ],
)
async def test_reasoning_details_go_back_as_whole_blocks(ask, model, fragments, whole):
    await ask(OpenAIChat, Raw([*(chunk({"reasoning_details": [part]}) for part in fragments), CALL]), Says("1."))
    assert model.requests[1]["messages"][1]["reasoning_details"] == whole


async def test_a_chunks_labels_are_not_glued_together(ask, model):
    deltas = [{"reasoning": "ha", "channel": "analysis", "name": "bot", "thoughts": word} for word in ("a", "b")]
    await ask(OpenAIChat, Raw([*map(chunk, deltas), CALL]), Says("1."))
    sent = model.requests[1]["messages"][1]
    assert (sent["reasoning"], sent["name"], sent["thoughts"], "channel" in sent) == ("haha", "bot", "ab", False)


@pytest.mark.parametrize("reason", ["max_messages", "reasoning_deadline_exceeded", "a_reason_to_come"])
async def test_an_incomplete_answer_does_not_count_as_finished(ask, reason):
    assert (await ask(OpenAIResponses, ending_with(OpenAIResponses, Says("Half"), reason))).finish_reason == "length"


@pytest.mark.parametrize(
    ("api", "reason"),
    [(OpenAIChat, "insufficient_system_resource"), (OpenAIChat, "error"), (Anthropic, "schema_enforcement_failed")],
)
async def test_a_response_that_ends_in_failure_is_dropped_paid_for_and_asked_again(ask, achat, api, reason):
    result = await ask(api, ending_with(api, Says("Half", [adding()]), reason), Says("Done."))
    assert (result.text, result.tools, result.usage.output_tokens) == ("Done.", [], 14)
    assert "Half" not in str(await history(achat))


@pytest.mark.parametrize("api", [OpenAIChat, OpenAIResponses, Anthropic])
@pytest.mark.parametrize("streaming", [True, False])
async def test_text_before_a_refusal_is_never_sent_again(ask, model, api, streaming):
    refused = Says("First, take", [adding()], thinking="Hm.", finish="refusal")
    assert (await ask(api, refused, streaming=streaming)).finish_reason == "refusal"
    assert (await ask(api, resumes=True)).finish_reason == "refusal"
    await ask(api, Says("Hello."))
    assert "First" not in json.dumps(model.requests[1])


async def test_a_refusal_in_the_models_own_words_is_kept_and_its_call_does_not_run(ask, achat):
    result = await ask(OpenAIChat, Raw([chunk({"refusal": "I cannot."}), CALL]))
    assert (result.finish_reason, result.text) == ("refusal", "I cannot.")
    assert "I cannot." in str(await history(achat)) and await logged(achat, "ToolCallStarted") == []


@pytest.mark.parametrize("code", ["cyber_policy", "bio_policy", "misalignment_policy_violation", "content_filter"])
async def test_a_policy_error_inside_a_stream_is_not_retried_and_its_text_is_not_kept(ask, achat, code):
    text = {"type": "response.output_text.delta", "delta": "First, take"}
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "It was flagged."}}}
    result = await ask(OpenAIResponses, Raw([text, failed]))
    assert (result.error.code, result.recoveries) == ("provider_error", [])
    assert "First" not in str(await history(achat))


@pytest.mark.parametrize(
    ("api", "error"),
    [
        (Anthropic, {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}),
        (OpenAIChat, {"code": "project_spend_limit_exceeded"}),
        (OpenAIChat, {"code": "credit_balance_exhausted"}),
    ],
)
async def test_a_spend_limit_is_not_retried(ask, api, error):
    result = await ask(api, Fails(429, body={"type": "error", "error": error | {"message": "No more."}}))
    assert (result.error.code, result.recoveries) == ("provider_error", [])


def through_openrouter(message):
    raw = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    return {"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}}


GEMINI = "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
OVERFLOWS = {
    "Gemini": Fails(400, body=[{"error": {"code": 400, "message": GEMINI, "status": "INVALID_ARGUMENT"}}]),
    "xAI": Fails(400, body={"error": "This model's maximum prompt length is 8192 but the request contains 9000"}),
    "Kimi": Fails(400, "Invalid request: Your request exceeded model token limit: 8192 (requested: 9000)"),
    "DeepInfra": Fails(500, "Requested input length 9000 exceeds maximum input length 8192"),
    "Together": Fails(400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
    "llama.cpp": Fails(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
    "OpenRouter": Fails(400, body=through_openrouter("prompt is too long: 9000 tokens > 8192 maximum")),
}


@pytest.mark.parametrize("host", OVERFLOWS)
async def test_each_hosts_overflow_is_recognised_with_its_limit(ask, host):
    result = await ask(OpenAIChat, OVERFLOWS[host], Says("Done."))
    assert [decision.scenario for decision in result.recoveries] == ["context_window"]
    assert ask.runner._config.context_windows == {0: 8192}


async def test_an_error_through_openrouter_names_its_cause(ask):
    result = await ask(OpenAIChat, Fails(400, body=through_openrouter("temperature must be a number")))
    assert "temperature must be a number" in result.error.detail


async def test_the_call_of_a_model_that_declined_does_not_run_beside_its_fallbacks(ask, model):
    events = list(Messages.events(Says("Refunding.", [adding(1, 0), adding(2, 0)])))
    second = next(n for n, event in enumerate(events) if event.get("index") == 2)
    for event in events[second:-2]:
        event["index"] = 3
    handover = {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}}
    events[second:second] = [
        {"type": "content_block_start", "index": 2, "content_block": handover},
        {"type": "content_block_stop", "index": 2},
    ]
    result = await ask(Anthropic, Raw(events), Says("Done."))
    assert [call.output for call in result.tools] == [2]
    assert [block["type"] for block in model.requests[1]["messages"][1]["content"]] == ["text", "fallback", "tool_use"]


@pytest.mark.parametrize("recovery", [Recovery(), Recovery(summarize=str)])
@pytest.mark.parametrize("word", ["word ", "言葉"])
async def test_a_summary_fits_a_small_context_window(achat, recovery, word):
    def small_model(request):
        if len(request.messages_json) > 512 * 3:
            return ProviderError("Too long.", "context_window", context_window=512)
        return "Done."

    turns = [{"role": role, "content": word * 60} for _ in range(20) for role in ("user", "assistant")]
    await achat.append(turns, "openai-chat")
    assert (await scripted(small_model, small_model, recovery=recovery).run(achat, "Go.")).text == "Done."
