"""What a stored fixture holds, and how it is read."""

import json
from datetime import UTC, datetime

import turnlog
from tests.formats import wire
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.commands import turnlog as command
from turnlog.domain import jsonio
from turnlog.formats import FORMATS

NOW = 1_800_000_000.0
ODD = {"role": "user", "content": "NUL \0, half \ud83c and 🌱", "big": 2**70, "meta": {"_type_": "x", "_data_": 1}}
KEYED = {"messages": [user("Once.")], "format": CHAT, "idempotency_key": "first-request"}


def write(db):
    """Fill an empty database with every event type and every table. Returns an API key of the tenant acme."""
    with db.connect(clock=lambda: NOW) as store:
        _a_run_with_faults(store.conversation("ticket/42"))
        _edits(store.conversation("edited"))
        for format in FORMATS:
            chat = store.conversation(format)
            chat.append(wire.turn(format, 1), format)
            chat.append([*wire.say(format), *wire.respond(format, wire.Call("call_x", "hang", {}))], format)
            chat.repair("own_turn", response_ids=[store.calls(state="open").calls[0].response_id])
        _a_call_that_goes_on(store.conversation("background"))
        store.conversation("keyed").append(**KEYED)
        store.conversation("erased").append([user()], CHAT)
        store.conversation("erased").erase()
        expiry = datetime.fromtimestamp(NOW + 60, UTC)
        store.conversation("open").append([user(), calls("a", "b")], CHAT, waiting=["b"], expires_at=expiry)
    history = json.dumps([user(), calls("lost"), user("Well?")]).encode()
    assert command("import", "-", "--id", "imported", *db.arguments, stdin=history).status == 0
    return command("keys", "create", "--tenant", "acme", "--role", "writer", *db.arguments).text.strip()


def _a_run_with_faults(chat):
    with chat.turn(claims=True, resumable_for=60, messages=[ODD], format=CHAT) as first:
        usage = turnlog.Usage(input_tokens=120, output_tokens=30, cache_read_tokens=100)
        first.report_request("openai", "m", usage=usage, seconds=1.5, messages=[calls("a", "b", "c")], format=CHAT)
        first.start("a")
        first.report_attempt("a", outcome="error", failure="unavailable", disposition="safe", retry_in_seconds=5)
        first.report_recovery("provider_degraded", "recover", attempts=1, reason="A 503.", steps=["retry_once"])
        with chat.turn(resume=first.id, on_busy="interrupt") as second:
            second.report_attempt("a", attempt=2, output={"paid": 12}, effect="order.paid", effect_data={"id": 7})
            second.abort("c", "denied", note="Too dear.")
    chat.record_output("b", "Sent after all.")


def _edits(chat):
    for n in range(3):
        version = chat.append([user(f"Q{n}"), calls(f"c{n}"), output(f"c{n}", "x" * 300), answer()], CHAT).version
    chat.append([user("Taken back.")], CHAT)
    chat.rewind(version)
    chat.shorten(20)
    chat.compact("One question was answered.", keep_last_turns=2)
    chat.fork("forked")


def _a_call_that_goes_on(chat):
    format = "anthropic"
    chat.append([*wire.say(format), *wire.respond(format, wire.Call("toolu_1", "build", {}))], format)
    for status in ({"status": "running"}, {}):
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": f"Build: {status or 'done'}", **status}
        chat.append([{"role": "user", "content": [result]}, *wire.answer(format)], format)


def read(store):
    """All that the Python face shows of a store, as JSON."""
    seen = {"calls": store.calls(limit=1000).calls, "usage": store.usage().rows, "conversations": {}}
    for info in store.conversations().conversations:
        chat = store.conversation(info.id)
        transcripts = {} if info.open_calls else {format: chat.transcript(format) for format in FORMATS}
        seen["conversations"][info.id] = {
            "info": info,
            "events": chat.events(),
            # As text, because a prompt cache depends on every byte.
            "transcripts": {f: [t.messages_json.decode(), t.system, t.epoch] for f, t in transcripts.items()},
        }
    return jsonio.loads(jsonio.dumps(seen))
