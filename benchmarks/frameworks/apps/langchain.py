import json
from contextlib import nullcontext

import deepagents
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from turnlog.integrations import langchain as langchain_integration


async def run(setup, store, text):
    model = ChatOpenAI(model="mock", base_url=setup.model_url, api_key="none", max_retries=0, use_responses_api=False)
    middleware = [langchain_integration.TurnlogMiddleware(store, **setup.options)] if store else []
    in_turn = store and setup.framework != "LangChain, no `turn`"
    paused, config = setup.folder / "paused.json", {"configurable": {"thread_id": setup.folder.name}}
    with SqliteSaver.from_conn_string(str(setup.folder / "framework.db")) as saver:
        if setup.framework == "deepagents":
            agent = deepagents.create_deep_agent(
                model, setup.tools(), middleware=middleware, interrupt_on={"refund": True}, checkpointer=saver
            )
        else:
            middleware.insert(0, HumanInTheLoopMiddleware({"refund": True}))
            agent = create_agent(model, setup.tools(), middleware=middleware, checkpointer=saver)
        given = {"messages": [text]}
        if text is None:
            given, config = Command(resume={"decisions": [{"type": "approve"}]}), json.loads(paused.read_text())
        with langchain_integration.turn(store, setup.folder.name, **setup.options) if in_turn else nullcontext():
            result = agent.invoke(given, config, durability=None if store else "sync")
        if "__interrupt__" in result and text is not None:
            paused.write_text(json.dumps(agent.get_state(config).config))
