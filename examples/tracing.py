"""Trace a turn with OpenTelemetry, and print its spans as a tree. It needs no model and no collector.

pip install opentelemetry-sdk
python examples/tracing.py --db sqlite:///chat.db
"""

import argparse
import asyncio

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import turnlog
from turnlog.runner import Retry, Runner, ScriptedProvider, ToolContext, ToolError, Usage, tool

SHOWN = ("gen_ai.usage.input_tokens", "turnlog.call.attempt", "error.type")


@tool(retry=Retry("safe", base_seconds=0))
def find_order(order: int, context: ToolContext) -> str:
    """Look up an order."""
    if context.attempt == 1:
        raise ToolError("The warehouse is busy.", kind="unavailable", safe=True)
    return f"Order {order} has shipped."


async def answer(db: str) -> None:
    model = ScriptedProvider(("find_order", {"order": 7}), "It has shipped.", usage=Usage(120, 15))
    async with turnlog.aconnect(db) as store:
        await Runner(model, [find_order]).run(store.conversation("traced"), "Where is order 7?")


def print_tree(spans, parent=None, indent="") -> None:
    for span in spans:
        if span.parent == parent:
            print(indent + span.name, *[f"{name}={span.attributes[name]}" for name in SHOWN if name in span.attributes])
            print_tree(spans, span.context, indent + "  ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="sqlite:///chat.db", help="a database's URL, or a turnlog server's")
    options = parser.parse_args()

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)

    asyncio.run(answer(options.db))
    print_tree(exporter.get_finished_spans())
