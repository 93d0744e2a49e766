import agents

from turnlog.integrations import openai_agents as agents_integration


async def run(setup, store, text):
    charge, hang, refund = setup.tools()
    tools = [*map(agents.function_tool, (charge, hang)), agents.function_tool(refund, needs_approval=True)]
    agent = agents.Agent("support", model=agents.OpenAIResponsesModel("mock", setup.client()), tools=tools)
    paused, given = setup.folder / "paused.json", text
    if text is None:
        given = await agents.RunState.from_string(agent, paused.read_text())
        given.approve(given.get_interruptions()[0])
    if store is None:
        session = agents.SQLiteSession("thread", setup.folder / "framework.db")
        result = await agents.Runner.run(agent, given, session=session)
    else:
        async with agents_integration.turn(store, setup.folder.name, **setup.options) as t:
            result = await agents.Runner.run(agent, given, session=t.session, hooks=t.hooks)
    if result.interruptions:
        paused.write_text(result.to_state().to_string())
