"""A loop that keeps its own list. A run fails after it has charged a card, and the next run knows of the charge.

The model is scripted, so this needs no API key. Run it as `python examples/with_own_loop.py [URL]`.
"""

import sys
import uuid

import turnlog

FORMAT = "openai-chat"


def charge():
    return "Charged $42."


def ship():
    raise ConnectionError("The courier is away.")


TOOLS = {"charge": charge, "ship": ship}


def model(messages):
    if messages[-1]["content"] != "Buy it.":
        return {"role": "assistant", "content": "You were charged. I will check the shipment."}
    calls = [
        {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in TOOLS
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def run(chat, messages):
    with chat.turn() as turn:
        while True:
            messages = turn.sync(messages, FORMAT).messages
            messages.append(reply := model(messages))
            calls = turn.append([reply], FORMAT).open_calls  # before any tool runs
            if not calls:
                return messages
            for call in calls:
                turn.record_output(call.key, TOOLS[call.name]())  # the next sync puts it in the list


def main(url="sqlite:///turnlog.db"):
    saved = []  # the application's own copy, which it saves only after a run has ended well
    with turnlog.connect(url) as store:
        chat = store.conversation(f"ticket-{uuid.uuid4()}")
        for text in ("Buy it.", "Was I charged?"):
            try:
                saved = run(chat, [*saved, {"role": "user", "content": text}])
            except ConnectionError as error:
                print("The run failed:", error)

    for message in saved:
        if message["role"] == "tool":
            print("The next run's model saw:", message["content"])


if __name__ == "__main__":
    main(*sys.argv[1:])
