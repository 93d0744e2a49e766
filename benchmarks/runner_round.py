"""The cost of one round of a tool loop: turnlog's runner beside the Agents SDK with `SQLiteSession`.

    python -m benchmarks.runner_round [--sizes 10 1000] [--rounds 4] [--turns 20] [--dir PATH] [--cpu]

Both use a SQLite file, the `openai` client, the same async tool, and one model that answers at once from another
process. A turn is a user's message, `rounds - 1` responses with one call each, and an answer. Each turn has a
conversation of its own, filled beforehand. A figure is the median turn's time divided by its rounds.

The floor is the client's bare request with a body of that size, which any loop must pay. A loop's own cost is
what it adds to the floor. Both ratios are shown. `--cpu` counts this process's CPU time, which leaves out the
disk's waits.
"""

import argparse
import asyncio
import itertools
import json
import multiprocessing
import re
import socket
import statistics
import tempfile
import time

import agents
from openai import AsyncOpenAI

import turnlog
from turnlog.runner import Budget, OpenAIChat, Runner

WARM_UP = 2


def serve_model(listener, rounds):
    """Answer without parsing the request, so that the model's own time does not grow with the history."""
    numbers = itertools.count(1)

    def respond(streams):
        n = next(numbers)
        message, finish = {"role": "assistant", "content": "Done."}, "stop"
        if n % rounds:
            function = {"name": "add", "arguments": json.dumps({"a": n, "b": 1})}
            call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
            message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        body = {"id": f"c{n}", "object": "chat.completion", "created": 1, "model": "m", "usage": usage}
        body["choices"] = [{"index": 0, "delta" if streams else "message": message, "finish_reason": finish}]
        if streams:
            return "text/event-stream", f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n"
        return "application/json", json.dumps(body)

    def talk(connection):
        with connection, connection.makefile("rb") as reader:
            while head := b"".join(itertools.takewhile(bytes.strip, reader)):
                request = reader.read(int(re.search(rb"content-length: (\d+)", head, re.I)[1]))
                media_type, text = respond(b'"stream":true' in request)
                head = f"HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\ncontent-length: {len(text)}\r\n\r\n"
                connection.sendall((head + text).encode())

    async def accept():
        while True:
            connection, _ = await asyncio.to_thread(listener.accept)
            asyncio.get_running_loop().run_in_executor(None, talk, connection)

    asyncio.run(accept())


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    add.runs += 1
    return a + b


def history(size):
    return [{"role": ("user", "assistant")[n % 2], "content": f"Message {n}. " + "word " * 60} for n in range(size)]


async def floor_turn(clock, client, size, streaming, rounds):
    body = json.dumps({"model": "m", "stream": streaming, "messages": history(size)}, separators=(",", ":")).encode()
    started = clock()
    for _ in range(rounds):
        await client.post("/chat/completions", cast_to=bytes, content=body)
    return clock() - started


async def turnlog_turn(clock, runner, store, name, size):
    chat = store.conversation(name)
    for start in range(0, size, 1000):
        await chat.append(history(size)[start : start + 1000], "openai-chat")
    started = clock()
    result = await runner.run(chat, "Add.")
    return clock() - started, result.text


async def agents_turn(clock, agent, path, name, size, streaming, rounds):
    session = agents.SQLiteSession(name, path)
    await session.add_items(history(size))
    started = clock()
    if streaming:
        result = agents.Runner.run_streamed(agent, "Add.", session=session, max_turns=rounds)
        async for _ in result.stream_events():
            pass
    else:
        result = await agents.Runner.run(agent, "Add.", session=session, max_turns=rounds)
    seconds = clock() - started
    session.close()
    return seconds, result.final_output


async def measure(url, folder, options):
    agents.set_tracing_disabled(True)
    client = AsyncOpenAI(base_url=url, api_key="unused", max_retries=0)
    model = agents.OpenAIChatCompletionsModel("m", client)
    agent = agents.Agent("adder", model=model, tools=[agents.function_tool(add)])
    clock, rounds = time.process_time if options.cpu else time.perf_counter, options.rounds
    print("| Messages | Mode | floor, ms | turnlog, ms | Agents SDK, ms | Ratio of totals | Ratio of own costs |")
    print("|---" * 7 + "|")
    async with client, turnlog.aconnect(f"sqlite:///{folder}/turnlog.db") as store:
        for size, streaming in itertools.product(options.sizes, (False, True)):
            runner = Runner(OpenAIChat("m", client=client), [add], streaming=streaming, budget=Budget(rounds=None))
            turns, add.runs = [], 0
            for turn in range(WARM_UP + options.turns):  # in alternation, so that all meet the same noise
                name = f"{size}-{streaming}-{turn}"
                floor = await floor_turn(clock, client, size, streaming, rounds)
                ours, our_text = await turnlog_turn(clock, runner, store, name, size)
                theirs, their_text = await agents_turn(
                    clock, agent, f"{folder}/agents.db", name, size, streaming, rounds
                )
                assert our_text == their_text == "Done."
                turns.append((floor, ours, theirs))
            assert add.runs == 2 * len(turns) * (rounds - 1)
            floor, ours, theirs = (statistics.median(t[WARM_UP:]) * 1000 / rounds for t in zip(*turns, strict=True))
            own = (ours - floor) / (theirs - floor)
            cells = [f"{size:,}", "streamed" if streaming else "whole"]
            cells += [f"{figure:.2f}" for figure in (floor, ours, theirs, ours / theirs)]
            print(f"| {' | '.join(cells)} | {own:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--dir", help="where to put the databases")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, not the time that passes")
    options = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    server = multiprocessing.Process(target=serve_model, args=(listener, options.rounds), daemon=True)
    server.start()
    try:
        with tempfile.TemporaryDirectory(dir=options.dir) as folder:
            asyncio.run(measure(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", folder, options))
    finally:
        server.kill()


if __name__ == "__main__":
    main()
