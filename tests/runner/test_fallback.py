import asyncio
import json

import anthropic
import openai
import pytest

import turnlog
from tests.runner.kit import Heard, Sleeps, add, adding, history, logged, scripted
from tests.runner.mock import Fails, Says
from turnlog.runner import (
    Anthropic,
    Fallback,
    Hooks,
    OpenAIChat,
    OpenAIResponses,
    ProviderError,
    Recovery,
    Runner,
    ScriptedProvider,
    tool,
)

pytestmark = pytest.mark.anyio
BUSY = ProviderError("503: Busy.", "provider_degraded")
SPENT = ProviderError("429: No credit.", down=True)
OUTAGE = [Fails(503)] * 4


@pytest.fixture
async def real(model):
    """Make a runner on real clients, whose models are named a, b and so on."""
    async with (
        openai.AsyncOpenAI(base_url=model.url + "/v1", api_key="test") as gpt,
        anthropic.AsyncAnthropic(base_url=model.url, api_key="test") as claude,
    ):

        def real(*apis, **options):
            providers = [api("abc"[n], client=claude if api is Anthropic else gpt) for n, api in enumerate(apis)]
            return Runner(Fallback(*providers), [add], sleep=Sleeps(), **options)

        yield real
    assert (model.rejected, model.script) == ([], [])


def asked(model):
    return "".join(request["model"] for request in model.requests)


def named(name, *script):
    provider = ScriptedProvider(*script)
    provider.name = name
    return provider


async def test_each_provider_has_its_own_retries_and_the_switch_is_on_record(real, model, any_chat):
    model.script = [*OUTAGE, *OUTAGE[:3], Says("Done.")]
    result = await real(OpenAIChat, Anthropic).run(any_chat, "Go.")
    assert (result.text, asked(model)) == ("Done.", "aaaabbbb")
    requests = [(e["provider"], e["model"], e["attempt"]) for e in await logged(any_chat, "ModelRequestFinished")]
    assert requests == [(*provider, n) for provider in [("openai", "a"), ("anthropic", "b")] for n in (1, 2, 3, 4)]
    decisions = await logged(any_chat, "RecoveryDecided")
    assert [e["steps"][0] for e in decisions] == ["retry_once"] * 3 + ["next_provider"] + ["retry_once"] * 3
    assert decisions[3]["reason"].startswith("openai/a is down, so anthropic/b takes over.")


@pytest.mark.parametrize("first", [OpenAIChat, Anthropic])
@pytest.mark.parametrize(
    "failure",
    [
        Fails(429, headers={"retry-after": "61"}),
        Fails(429, code="insufficient_quota"),
        Fails(400, "Your credit balance is too low to access the Anthropic API."),
        Fails(400, "API key not valid. Please pass a valid API key."),
        Fails(401, "The secret key is wrong."),
        Fails(403, "Country, region, or territory not supported"),
        Fails(404, "The model does not exist."),
    ],
)
async def test_a_provider_that_cannot_serve_is_left_at_once(real, model, achat, first, failure, caplog):
    model.script = [failure, Says("Done.")]
    assert ((await real(first, OpenAIResponses).run(achat, "Go.")).text, asked(model)) == ("Done.", "ab")
    assert "/a is down" in caplog.text and failure.message not in caplog.text


@pytest.mark.parametrize(
    "script",
    [
        [Fails(400, code="content_policy_violation")],
        [Fails(403, "Your chosen model requires moderation and your input was flagged.")],
        [Says("No", finish="refusal")],
        [Fails(400, "temperature must be a number")],
        [Fails(400, code="context_length_exceeded")] * 2,
    ],
)
async def test_a_refused_request_does_not_go_to_the_next_provider(real, model, achat, script):
    model.script = list(script)
    result = await real(OpenAIChat, Anthropic).run(achat, "Go.")
    assert result.finish_reason in ("error", "refusal") and set(asked(model)) == {"a"}


async def test_when_all_are_down_the_turn_fails_with_the_last_ones_error_and_text(real, model, achat):
    model.script = [Fails(401), Fails(402), *OUTAGE[:3], Says("Half done", dies_at="Half")]
    result = await real(OpenAIChat, OpenAIResponses, Anthropic).run(achat, "Go.")
    assert (result.error.code, asked(model)) == ("provider_degraded", "abcccc")
    last = (await logged(achat, "MessageAppended"))[-1]
    assert last["format"] == "anthropic" and last["message"]["content"].startswith("Half\n")


async def test_half_an_answer_is_withdrawn_from_the_sink_and_the_chunks(real, model, achat, monkeypatch):
    chunks, publish, heard = [], turnlog.AsyncTurn.publish, Heard()
    monkeypatch.setattr(turnlog.AsyncTurn, "publish", lambda turn, chunk: chunks.append(chunk) or publish(turn, chunk))
    model.script = [Says("Half done", dies_at="Half"), Says("OK")]
    runner = real(OpenAIChat, Anthropic, publish=True, recovery=Recovery(recipes={"provider_degraded": []}))
    await runner.run(achat, "Go.", sink=heard)
    assert [getattr(value, "retrying", value) for _, value in heard.all[1:-2]] == ["Half", True, "O", "K"]
    assert [chunk.get("text", chunk["type"]) for chunk in chunks] == ["began", "Half", "reset", "O", "K", "finish"]
    assert "Half" not in str(await history(achat))


@pytest.mark.parametrize(
    "apis",
    [(Anthropic, OpenAIChat), (Anthropic, OpenAIResponses), (OpenAIResponses, Anthropic), (OpenAIChat, Anthropic)],
)
async def test_a_switch_in_mid_turn_carries_the_calls_over_and_no_signature(real, model, achat, apis):
    formats = []
    runner = real(*apis, hooks=Hooks(before_request=lambda request: formats.append(request.provider.format)))
    model.script = [Says("", [adding(40, 2)], "Hm."), Fails(401), Says("", [adding(50, 3)], "Ah."), Says("Done.")]
    result = await runner.run(achat, "Add.")
    assert ([call.output for call in result.tools], asked(model)) == ([42, 53], "aabb")
    assert formats == [api.format for api in apis for _ in range(2)]
    taken_over = json.dumps(model.requests[2])
    assert '"42"' in taken_over and "s1g" not in taken_over and "Hm." not in taken_over

    model.script = [Says("Again.")]
    assert ((await runner.run(achat, "More.")).text, asked(model)) == ("Again.", "aabba")
    back = json.dumps(model.requests[4])
    assert "Hm." in back and '"53"' in back and "Ah." not in back


async def test_a_list_of_messages_is_read_in_the_first_providers_format(real, model, achat):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    model.script = [Fails(401), Says("A cat.")]
    await real(Anthropic, OpenAIChat).run(achat, [{"role": "user", "content": [image]}])
    assert model.requests[1]["messages"][0]["content"][0]["image_url"] == {"url": "https://example.com/a.png"}


async def test_each_provider_has_its_own_profile_and_context_window(astore):
    full = ProviderError("400: Too long.", "context_window", context_window=100)
    small, large = named("small", full, SPENT, SPENT), named("large", ProviderError("400", "context_window"), "Done.")
    runner = Runner(Fallback(small, large), [add])
    result = await runner.run(astore.conversation("a"), "Go.")
    assert [d.action for d in result.recoveries if d.scenario == "context_window"] == ["recover", "recover"]

    large.profile = "mistral"
    large._script.extend([adding(), "Done."])
    result = await runner.run(astore.conversation("b"), "Go on. " * 100)
    scenarios = [decision.scenario for decision in result.recoveries]
    assert scenarios == ["prompt_budget_pressure", "prompt_budget_pressure", "provider_error"]
    assert len(large.requests[-1].messages[-1]["tool_call_id"]) == 9


async def test_one_conversations_switch_does_not_move_another(astore):
    switched = asyncio.Event()

    async def wait():
        await switched.wait()

    def first(request):
        said = request.messages[-1]
        return "From the first." if said["role"] == "tool" else SPENT if said["content"] == "Fail." else ("wait", {})

    second = named("b", lambda request: switched.set() or "From the second.")
    runner = Runner(Fallback(named("a", first, first, first), second), [wait])
    results = await asyncio.gather(*(runner.run(astore.conversation(text), text) for text in ("Wait.", "Fail.")))
    assert [result.text for result in results] == ["From the first.", "From the second."]


async def test_a_resumed_turn_starts_with_the_first_provider_and_its_retries(any_chat):
    first, second = named("a", *[BUSY] * 7, "Done."), named("b", BUSY, BUSY, adding())
    runner = Runner(Fallback(first, second), [tool(add.function, needs_approval=True)], sleep=Sleeps())
    (call,) = (await runner.run(any_chat, "Go.")).tools
    assert ((await runner.approve(any_chat, call.key)).text, len(second.requests)) == ("Done.", 3)


async def test_another_provider_does_not_inherit_spent_retries(achat):
    tools = [tool(add.function, needs_approval=True)]
    (call,) = (await scripted(BUSY, BUSY, BUSY, adding(), tools=tools).run(achat, "Go.")).tools
    other = Runner(named("other", BUSY, BUSY, BUSY, "Done."), tools, sleep=Sleeps())
    assert (await other.preview(achat, "provider_degraded")).attempts == 1
    assert (await other.approve(achat, call.key)).text == "Done."


@pytest.mark.parametrize("name", ["scripted", "other"])
@pytest.mark.parametrize("before", [(), (adding(),)], ids=["alone", "with a job under way"])
async def test_a_turn_that_is_resumed_after_an_outage_has_fresh_retries(achat, name, before):
    tools, sleeps = [tool(add.function, enqueue=lambda call: None)], Sleeps()
    assert (await scripted(*before, *[BUSY] * 4, tools=tools).run(achat, "Go.")).error.code == "provider_degraded"
    result = await Runner(named(name, BUSY, BUSY, BUSY, "Done."), tools, sleep=sleeps).resume(achat)
    assert (result.text, len(sleeps)) == ("Done.", 3) and sleeps[0] <= 0.5


def with_profile(profile):
    provider = ScriptedProvider()
    provider.profile = profile
    return provider


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ((), "needs its providers"),
        ((ScriptedProvider(), Fallback(ScriptedProvider())), "Argument 2 .* is a Fallback itself"),
        ((ScriptedProvider(), "gpt"), "Argument 2 .* is 'str'"),
        (([ScriptedProvider()],), "Argument 1 .* is 'list'"),
        ((ScriptedProvider(), named("")), "`name`"),
        ((ScriptedProvider(), with_profile("mistrel")), "no profile 'mistrel'"),
    ],
)
def test_a_fallback_that_cannot_work_is_refused_when_it_is_made(given, complaint):
    with pytest.raises(turnlog.ConfigurationError, match=complaint):
        Fallback(*given)
