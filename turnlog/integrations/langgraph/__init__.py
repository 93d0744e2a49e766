"""LangGraph: nodes for any `StateGraph`. The module `rescue` mends the threads that are already stuck.

nodes = TurnlogNodes(store)
graph.add_node("model", nodes.model(call_model))
graph.add_node("tools", nodes.tools([charge, refund]))

That holds the lease step by step. `with turn(store, "ticket-42"):` around a run holds it throughout.
"""

# ruff: noqa: E402
from __future__ import annotations

from turnlog.integrations._shared.extras import require

require("langgraph", "langgraph")

from turnlog.integrations.langgraph._answering import answer
from turnlog.integrations.langgraph._nodes import TurnlogNodes
from turnlog.integrations.langgraph._runs import turn

__all__ = ["TurnlogNodes", "answer", "turn"]
