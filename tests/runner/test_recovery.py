import pytest

import turnlog
from tests.runner.kit import Sleeps, add, adding, history, logged, outputs, scripted
from turnlog.runner import Hooks, ProviderError, Recovery, Runner, ScriptedProvider, ToolError, client_tool, tool
from turnlog.runner.recovery_rules import NOTES, RECIPES

pytestmark = pytest.mark.anyio
BUSY = ProviderError("503: Busy.", "provider_degraded")
FULL = ProviderError("400: Too long.", "context_window")
RAISED_BY_HOSTS = [
    "verification_failed",
    "policy_correction",
    "mcp_workspace_read_blocked",
    "current_plan_scope_blocked",
    "recent_file_evidence_missing",
    "exact_line_window_required",
]


def read(size: int):
    return "x" * size


def fail(scenario: str | None = None, n: int = 0):
    raise ToolError("It did not pass.", scenario=scenario)


def lines(result):
    return [(decision.scenario, decision.action) for decision in result.recoveries]


async def earlier_turn(chat, size=20_000):
    await scripted(("read", {"size": size}), "It is all x.", tools=[read]).run(chat, "Read the old file.")


async def test_outages_and_empty_answers_share_three_retries_and_then_escalate(any_chat):
    result = await scripted(BUSY, "", BUSY, " \n").run(any_chat, "Go.")
    assert (result.finish_reason, result.error.code) == ("error", "empty_model_response")
    assert str(result.error.decision) == (
        "empty_model_response: escalate after 3 attempt(s): "
        "The turn has no attempt left. The response has no text and no calls."
    )
    assert [e["action"] for e in await logged(any_chat, "RecoveryDecided")] == ["recover"] * 3 + ["escalate"]
    assert len(await history(any_chat)) == 1


async def test_a_retry_after_beyond_the_limit_escalates_and_is_not_cut_short(achat):
    sleeps = Sleeps()
    result = await scripted(ProviderError("429", "provider_degraded", retry_after=61), sleep=sleeps).run(achat, "Go.")
    assert (lines(result), sleeps) == ([("provider_degraded", "escalate")], [])


async def test_a_context_error_learns_the_limit_shortens_compacts_and_adds_a_note(any_chat):
    await earlier_turn(any_chat)
    provider = ScriptedProvider(FULL, "Done.", ("read", {"size": 9000}), "Done.")
    runner = Runner(provider, [read], recovery=Recovery(model_limits={"scripted": 2000}.get))
    await runner.run(any_chat, "What now?")
    summary, question, note = [message["content"] for message in provider.requests[1].messages]
    assert "user: Read the old file.\nassistant: (called read)\nassistant: It is all x." in summary
    assert (question, note) == ("What now?", f"[Recovery note: context_window] {NOTES['narrow_request']}")
    assert len(await logged(any_chat, "OutputsShortened")) == 1
    assert (await logged(any_chat, "ToolOutputRecorded"))[0]["message"]["content"] == "x" * 20_000
    assert lines(await runner.run(any_chat, "Read more.")) == [("prompt_budget_pressure", "recover")]


async def test_a_turn_that_is_too_large_by_itself_has_its_own_outputs_shortened(achat):
    provider = ScriptedProvider(("read", {"size": 50_000}), FULL, FULL)
    result = await Runner(provider, [read]).run(achat, "Read it.")
    assert 8000 < len(provider.requests[2].messages_json) < 9000
    assert lines(result) == [("context_window", "recover"), ("context_window", "escalate")]


async def test_prompt_pressure_shortens_old_outputs_and_spares_new_ones(achat):
    await earlier_turn(achat)
    runner = scripted(("read", {"size": 15_000}), "Done.", tools=[read], recovery=Recovery(context_window=10_000))
    assert lines(await runner.run(achat, "Read the new file.")) == [("prompt_budget_pressure", "recover")]
    assert [len(output) // 1000 for output in await outputs(achat)] == [2, 15]


async def test_history_pressure_uses_the_hosts_summariser_and_never_fails_the_turn(achat):
    async def summarize(messages):
        return f"{len(messages)} messages about a file."

    await earlier_turn(achat)
    runner = scripted(adding(), "Done.", recovery=Recovery(max_history_bytes=10, summarize=summarize))
    result = await runner.run(achat, "Add.")
    assert (result.text, lines(result)) == (
        "Done.",
        [("history_pressure", "recover"), ("history_pressure", "escalate")],
    )
    assert (await history(achat))[0]["content"].endswith("4 messages about a file.")


async def test_compaction_after_a_note_keeps_the_turns_own_question(achat):
    await earlier_turn(achat)
    await scripted(("fail", {"scenario": "verification_failed"}), FULL, "Done.", tools=[fail]).run(achat, "Fix it.")
    assert (await history(achat))[1] == {"role": "user", "content": "Fix it."}


@pytest.mark.parametrize(
    ("calls", "count"), [([adding()] * 6, 3), ([("fail", {"n": n}) for n in range(8)], 4)], ids=["repeats", "errors"]
)
async def test_a_tool_loop_gets_one_note_and_then_escalates(achat, calls, count):
    provider = ScriptedProvider(*calls)
    result = await Runner(provider, [add, fail]).run(achat, "Go.")
    assert [request.messages[-1]["role"] for request in provider.requests].index("user", 1) == count
    assert NOTES["stop_repeating_tool_pattern"] in provider.requests[count].messages[-1]["content"]
    assert (result.tool_calls, lines(result)) == (count * 2, [("tool_loop", "recover"), ("tool_loop", "escalate")])


@pytest.mark.parametrize("scenario", RAISED_BY_HOSTS)
@pytest.mark.parametrize("by", ["tool", "policy"])
async def test_a_tool_or_a_policy_raises_a_scenario_and_the_model_gets_its_note(achat, scenario, by):
    hooks = Hooks(before_tool=lambda *given: fail(scenario)) if by == "policy" else None
    await scripted(("fail", {"scenario": scenario}), "Done.", tools=[fail], hooks=hooks).run(achat, "Go.")
    output, note = (await history(achat))[2:4]
    assert "It did not pass." in output["content"]
    assert note["content"] == f"[Recovery note: {scenario}] {NOTES[RECIPES[scenario][0]]}"


async def test_an_old_call_that_the_provider_refuses_is_compacted_away_and_later_turns_stay(achat):
    await earlier_turn(achat, 5)
    await scripted("Fine.").run(achat, "How are you?")
    refused = ProviderError(f"ids must be unique: {(await history(achat))[2]['tool_call_id']}.", "broken_history")
    assert (await scripted(refused, "Done.").run(achat, "Go.")).text == "Done."
    assert [message["content"] for message in await history(achat)][1:] == ["How are you?", "Fine.", "Go.", "Done."]


async def test_a_host_replaces_recipes_and_adds_its_own(achat):
    async def reset(turn, decision):
        await turn.shorten(3, keep_last_turns=0)
        return f"Reset, because: {decision.reason}"

    recipes = {"stale_sandbox": ["reset", "calm"], "provider_degraded": []}
    recovery = Recovery(recipes=recipes, steps={"reset": reset, "calm": "Start again."})
    result = await scripted(("fail", {"scenario": "stale_sandbox"}), BUSY, tools=[fail], recovery=recovery).run(
        achat, "Go."
    )
    assert lines(result) == [("stale_sandbox", "recover"), ("provider_degraded", "escalate")]
    assert (await history(achat))[-1]["content"].endswith("] Reset, because: It did not pass. Start again.")
    with pytest.raises(turnlog.ConfigurationError, match="no recovery step 'pray'"):
        Recovery(recipes={"tool_loop": ["pray"]})


async def test_a_preview_spends_nothing_and_the_counts_survive_a_resume(achat):
    def pick(): ...

    options = {"tools": [client_tool(pick)], "client_wait_seconds": 0}
    first = await scripted(BUSY, BUSY, ("pick", {}), **options).run(achat, "Go.")
    runner = scripted(BUSY, BUSY, **options)
    for _ in range(2):
        assert str(await runner.preview(achat, "provider_degraded")) == (
            "provider_degraded: recover by retry_once (attempt 3): This is a preview."
        )
    await achat.record_output(first.tools[0].key, "red")
    assert lines(await runner.resume(achat)) == [("provider_degraded", "recover"), ("provider_degraded", "escalate")]


async def test_a_recipe_that_waits_for_an_approval_is_followed_after_it(any_chat):
    resets = []
    recovery = Recovery(recipes={"stale": ["reset"]}, steps={"reset": lambda *given: resets.append(1) or "Reset."})
    calls = [("fail", {"scenario": "stale"}), ("fail", {"scenario": "stale", "n": 1}), adding()]
    runner = scripted(calls, "Done.", tools=[fail, tool(add.function, needs_approval=True)], recovery=recovery)
    first = await runner.run(any_chat, "Go.")
    assert (first.finish_reason, lines(first), resets) == ("suspended", [("stale", "recover")], [])
    await runner.approve(any_chat, first.tools[2].key)
    await runner.resume(any_chat)
    assert [m["content"] for m in (await history(any_chat))[-2:]] == ["[Recovery note: stale] Reset.", "Done."]
    assert resets == [1]


async def test_a_step_that_stopped_its_turn_does_not_act_again_and_the_note_still_comes(achat):
    recovery = Recovery(recipes={"stale": ["crash", "calm"]}, steps={"crash": lambda *given: 1 / 0, "calm": "Be calm."})
    runner = scripted(("fail", {"scenario": "stale"}), "Done.", tools=[fail], recovery=recovery)
    with pytest.raises(ZeroDivisionError):
        await runner.run(achat, "Go.")
    await runner.resume(achat)
    assert [m["content"] for m in (await history(achat))[-2:]] == ["[Recovery note: stale] Be calm.", "Done."]


async def test_a_persons_refusals_are_no_tool_loop(achat):
    runner = scripted([adding()] * 5, "As you wish.", tools=[tool(add.function, needs_approval=True)])
    for call in (await runner.run(achat, "Go.")).tools:
        result = await runner.deny(achat, call.key)
    assert (result.text, await logged(achat, "RecoveryDecided")) == ("As you wish.", [])
