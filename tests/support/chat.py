"""Short ways to write OpenAI Chat messages, and a judge of them that shares no code with turnlog."""

CHAT = "openai-chat"


def user(text="Hello."):
    return {"role": "user", "content": text}


def answer(text="Done."):
    return {"role": "assistant", "content": text}


def calls(*ids, name="charge", arguments="{}"):
    listed = [{"id": id, "type": "function", "function": {"name": name, "arguments": arguments}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def output(id, text="ok"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def assert_sendable(messages):
    """Each call has exactly one output, before any other role speaks."""
    awaited = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in awaited, f"an output without a call: {message}"
            awaited.remove(message["tool_call_id"])
        else:
            assert not awaited, f"calls without an output: {awaited}"
            awaited = [call["id"] for call in message.get("tool_calls") or []]
            assert len(set(awaited)) == len(awaited), f"one response repeats an id: {awaited}"
    assert not awaited, f"calls without an output: {awaited}"


def sendable(chat):
    messages = chat.transcript(CHAT).messages
    assert_sendable(messages)
    return messages


def ids(calls):
    return [call.call_id for call in calls]


def event_types(chat):
    return [event.type for event in chat.events()]
