"""Having the SDK run the calls that a worker's turn has found open, and finding the agent that is to go on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NoReturn

from agents import Agent, AgentsException, Handoff, Model, ModelResponse, RunConfig, Usage
from openai._models import construct_type
from openai.types.responses import ResponseOutputItem

from turnlog.domain.errors import ConfigurationError
from turnlog.integrations._shared.turns import LeasedRun


class CaughtUp(AgentsException):
    """Ends a replay, just before the request that would follow it."""

    def __init__(self, agent: Agent[Any]) -> None:
        super().__init__("The open calls have been run.")
        self.agent = agent


class _StoredResponse(Model):
    def __init__(self, items: Sequence[Any]) -> None:
        self._output: list[Any] = [construct_type(value=item, type_=ResponseOutputItem) for item in items]

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        return ModelResponse(self._output, Usage(), None)

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError


def answering_with(items: Sequence[Any], config: RunConfig | dict[str, Any] | None) -> RunConfig | dict[str, Any]:
    model = _StoredResponse(items)
    return replace(config, model=model) if isinstance(config, RunConfig) else (config or {}) | {"model": model}


def take_open_calls(run: LeasedRun[Any]) -> tuple[list[Any], set[str]]:
    """Give the items of the calls to replay, and the ids of those that are approved.

    A hook cannot answer in a tool's place, so the response's closed calls are left out.
    """
    with run.lock:
        if run.adoption is None or (step := run.adoption.response(run.recorder)) is None:
            return [], set()
        calls = {call.call_id: call for call in run.tail.calls(step) if call.state in ("issued", "waiting")}
        if begun := next((call for call in calls.values() if call.claimed), None):
            raise ConfigurationError(
                f"The call {begun.key} of {begun.name} has paused after it began, so only its saved RunState can go on "
                "with it. Pass that to `run`."
            )
        run.adoption.note_replay()
        run.keep(step)
        items = [run.codec.plain(item) for item in run.codec.read(step) if calls.keys() & dict(item.calls)]
        return items, {id for id, call in calls.items() if call.key in run.adoption.approved}


def agent_at_work(run: LeasedRun[Any], agent: Agent[Any]) -> Agent[Any]:
    """Follow the handoffs that the log has since the last answer."""
    with run.lock:
        responses = (step for step in run.tail.backwards() if step.role == "model" and not step.facts.partial)
        steps = [*takewhile(lambda step: step.calls, responses)]
        names = [[call.name for call in run.tail.calls(step) if call.state == "answered"] for step in reversed(steps)]
    for called in names:
        targets = dict(map(_target, agent.handoffs))
        agent = next((found for name in called if name in targets and (found := targets[name]())), agent)
    return agent


def _target(entry: Agent[Any] | Handoff[Any, Any]) -> tuple[str, Callable[[], Any]]:
    if isinstance(entry, Handoff):
        return entry.tool_name, entry._agent_ref or (lambda: None)
    return Handoff.default_tool_name(entry), lambda: entry
