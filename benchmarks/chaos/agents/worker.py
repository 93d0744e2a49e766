"""A worker process: turnlog's runner, with sub-agents and tools that charge a mock bank."""

import asyncio
import json
import logging
import os
import random
import secrets
import signal

import turnlog
from benchmarks.chaos.agents.model import Model
from benchmarks.chaos.agents.tasks import AGENT, CHARGE, DELEGATE, DEPTH, MAX_TRIES, REFUND, TRANSFER
from benchmarks.chaos.bugs import BUGS
from benchmarks.chaos.caller import open_journal
from benchmarks.chaos.clients import LEASE
from turnlog.runner import Retry, Runner, Tool, ToolContext

READY = "At work"
_CONCURRENCY = 8
_BANK_DELAY = 0.03  # seconds at most, each way
_RESUMABLE_FOR = 60  # then the reapers close what a sub-agent left, if a crash kept its stop from it


def work(url, options, folder, bug):
    """Work until SIGTERM."""

    async def serve():
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        runner = _runner(_bank_tools(open_journal(folder / "ledger.jsonl")))
        async with (
            turnlog.aconnect(url, **options) as store,
            runner.worker(store, concurrency=_CONCURRENCY, max_tries=MAX_TRIES),
        ):
            print(READY, flush=True)
            await stop.wait()

    logging.basicConfig(format="%(created).3f %(name)s %(message)s")
    if bug is not None:
        BUGS[bug].plant()
    asyncio.run(serve())


def _runner(tools, depth=0):
    below = [_runner(tools, depth + 1).as_tool(DELEGATE, "Does a task.")] if depth < DEPTH else []
    name = None if depth else AGENT
    return Runner(Model(), tools + below, name=name, lease_seconds=LEASE, resumable_for=_RESUMABLE_FOR)


def _bank_tools(ledger):
    """The bank writes down each request, and takes no lock that a frozen worker could hold. Each key is one charge."""

    async def pay(key, reference, context):
        await asyncio.sleep(random.uniform(0, _BANK_DELAY))
        entry = {"key": key, "reference": reference, "conversation": context.conversation_id, "payer": context.context}
        os.write(ledger, json.dumps(entry).encode() + b"\n")
        await asyncio.sleep(random.uniform(0, _BANK_DELAY))
        return "Paid."

    async def under_a_new_key(reference: str, context: ToolContext):
        return await pay(secrets.token_hex(8), reference, context)

    async def under_the_calls_key(reference: str, context: ToolContext):
        return await pay(context.idempotency_key, reference, context)

    return [
        Tool(under_a_new_key, name=CHARGE),
        Tool(under_the_calls_key, name=TRANSFER, retry=Retry("idempotent")),
        Tool(under_a_new_key, name=REFUND, needs_approval=True),
    ]
