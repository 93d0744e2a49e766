import pydantic_ai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from turnlog.integrations.pydantic_ai import TurnlogCapability


async def run(setup, store, text):
    charge, hang, refund = setup.tools()
    agent = pydantic_ai.Agent(
        OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=setup.client())),
        tools=[charge, hang, pydantic_ai.Tool(refund, requires_approval=True)],
        output_type=[str, pydantic_ai.DeferredToolRequests],
        capabilities=[TurnlogCapability(store, **setup.options)] if store else [],
    )
    saved, paused = setup.folder / "history.json", setup.folder / "paused.json"
    source = paused if text is None else saved
    history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(source.read_bytes()) if source.exists() else []
    approval = None
    if text is None:
        response = [message for message in history if message.kind == "response"][-1]
        approval = pydantic_ai.DeferredToolResults(approvals={response.tool_calls[0].tool_call_id: True})
    async with agent.iter(
        text, message_history=history, deferred_tool_results=approval, conversation_id=setup.folder.name
    ) as run:
        try:
            async for _ in run:  # the most careful of apps, which saves after each step
                saved.write_bytes(run.all_messages_json())
        finally:
            saved.write_bytes(run.all_messages_json())
    if isinstance(run.result.output, pydantic_ai.DeferredToolRequests):
        paused.write_bytes(run.result.all_messages_json())
