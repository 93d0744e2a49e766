"""The frameworks that have no OpenTelemetry spans of their own get turnlog's."""

import pytest

from tests.integrations.real_clients import agents_sdk, langchain, langgraph
from tests.runner.test_tracing import spans  # noqa: F401

pytestmark = pytest.mark.anyio


async def charge() -> str:
    """Charge."""
    return "Charged $42."


@pytest.mark.parametrize("send", [agents_sdk, langchain, langgraph])
async def test_each_request_and_tool_has_one_span_without_content(store, model, spans, send):  # noqa: F811
    await send(store, model, "call charge", tools=[charge])

    made = [span for span in spans() if span.name != "invoke_agent"]
    assert [span.name for span in made] == ["chat mock", "execute_tool charge", "chat mock"]
    assert made[0].attributes["gen_ai.provider.name"] == "openai"
    assert made[1].attributes["turnlog.call.key"] == store.calls().calls[0].key
    assert "$42" not in str([dict(span.attributes) for span in made])
