"""What a stored fixture holds, and how it is read."""

import base64
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import turnlog
from tests.formats import wire
from tests.support.chat import CHAT, answer, calls, output, user
from tests.support.commands import turnlog as command
from tests.support.workers import AGENT, call_child, take
from turnlog.domain import events as ev
from turnlog.domain import jsonio
from turnlog.formats import FORMATS
from turnlog.services.context import Context

NOW = 1_800_000_000.0
ODD = {"role": "user", "content": "NUL \0, half \ud83c and 🌱", "big": 2**70, "meta": {"_type_": "x", "_data_": 1}}
HOOK = "http://127.0.0.1:9/never-called"
KEYED = {"messages": [user("Once.")], "format": CHAT, "idempotency_key": "first-request"}


def restore(db, folder):
    """Load a release's dump into `db`, and return what that release showed of it."""
    stem = folder / ("postgres" if db.is_postgres else "sqlite")
    dump = stem.with_suffix(".sql").read_text()
    if db.is_postgres:
        db.sql(dump.replace("stored_schema", db.schema))
    else:
        with closing(sqlite3.connect(db.url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump)
    return json.loads(stem.with_suffix(".json").read_text())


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
        _a_chat(store.conversation("chat"))
        _a_job_in_doubt(store.conversation("job"))
        store.conversation("keyed").append(**KEYED)
        _a_family(store)
        _a_providers_state(store.conversation("compacted by its provider"))
        _a_hold(store.conversation("held"))
        _a_regenerated_refund(store.conversation("refund"))
        _an_agent_at_work(store, store.conversation("asked"))
        store.conversation("erased").append([user()], CHAT)
        store.conversation("erased").erase()
        expiry = datetime.fromtimestamp(NOW + 60, UTC)
        store.conversation("open").append([user(), calls("a", "b")], CHAT, waiting=["b"], expires_at=expiry)
    history = json.dumps([user(), calls("lost"), user("Well?")]).encode()
    assert command("import", "-", "--id", "imported", *db.arguments, stdin=history).status == 0
    with db.connect(clock=lambda: NOW) as store:
        assert store.search("refund", wait_seconds=10).behind is False
    for receiver in (["webhooks", "add", HOOK, "--event", "ToolCallAborted"], ["reconcilers", "add", "lookup", HOOK]):
        assert command(*receiver, "--secret", "whsec_" + "A" * 32, *db.arguments).status == 0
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


def _a_chat(chat):
    chat.update(owner="ann", title="A photo", metadata={"plan": "pro"}, parent="edited")
    photo = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 25).decode()
    asked = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": photo}}]}
    first = chat.append([user("My secret."), asked, answer("One.")], CHAT).message_ids[-1]
    chat.annotate(first, {"liked": True})
    chat.rewind_before(first)
    chat.withhold({chat.append([answer("Rude.")], CHAT).version: answer("Two.")})
    chat.switch(first)
    chat.redact(["secret"])
    chat.withhold({chat.append([user("Forget this.")], CHAT).version: None}, erase=True)
    with chat._turn(is_step=True):
        pass
    with chat.turn(messages=[user("More.")], format=CHAT) as turn:
        turn.publish("Half an ans")
        chat.cancel()
    backend = chat._backend
    backend.engine.decide(Context(backend.caller, chat.id), lambda upgraded: upgraded.emit(ev.RenderingUpgraded))


def _a_family(store):
    """Cy's fork has lost its source, and Bob's the part that it copied too."""
    for owner, heir in (("eve", "bob"), ("dan", "cy")):
        chat = store.conversation(f"{owner}'s")
        chat.update(owner=owner, title=f"{owner} asks")
        chat.append([user(), answer()], CHAT)
        fork = chat.fork(f"{heir}'s")
        fork.update(owner=heir)
        fork.append([user("And for me?")], CHAT)
        chat.erase()
    store.erase(owner="eve")


def _a_regenerated_refund(chat):
    asked = chat.append([user("A refund, please.")], CHAT).version
    chat.append([calls("r", "s")], CHAT, waiting=["r"])
    chat.record_output(chat.start("r").key, "Refunded.")
    chat.abort("s", "cancelled")
    chat.fork("refund, copied")
    chat.settle("s", ran=False)
    chat.settle("s", ran=True, output="Sent.", correct=True)
    chat.rewind(asked)
    with chat.turn():
        chat.redact(["please"])


def _an_agent_at_work(store, chat):
    """It ends with an answer given up, a sub-agent's approval used, and one input that waits for a worker."""
    chat.withdraw(chat.send([user("Never mind.")], CHAT, agent=AGENT).id)
    chat.cancel()
    chat.send([user("Ask billing.")], CHAT, agent=AGENT, context={"user": 7}, client_id="page-1")
    turn = take(chat)
    turn.append([calls("ask")], CHAT, waiting=["ask"])
    child = call_child(store, turn, "ask", "asked/billing")
    with child.turn(messages=[user("Pay.")], format=CHAT) as inner:
        inner.append([calls("pay")], CHAT, waiting=["pay"])
    turn.end()
    chat.approve("ask")
    child.record_output(child.start("pay").key, "Paid.")
    take(chat).leave()
    turn = take(chat)
    turn.record_output(turn.start("ask").key, "It is paid.")
    chat.send([user("Quickly.")], CHAT, agent=AGENT, mode="steer")
    turn.append([answer()], CHAT)
    turn.give_up("The key is wrong.")
    chat.send([user("Still there?")], CHAT, agent=AGENT, context={"user": 8})


def _a_hold(chat):
    """It ends on hold, with an expiry, and with one message overwritten after a hold and one still to be."""
    chat.append([user("First."), answer(), user("Second."), answer()], CHAT)
    chat.update(expires_at=datetime(2999, 1, 1, tzinfo=UTC))
    chat.hold("Case 1")
    chat.withhold({1: user("Filtered.")}, erase=True)
    chat.lift_hold()
    chat.hold("Case 2")
    chat.withhold({3: None}, erase=True)


def _a_providers_state(chat):
    format = "openai-responses"
    call = {"type": "function_call", "call_id": "n", "namespace": "crm", "name": "delete", "arguments": "{}"}
    chat.append([*wire.show(format, wire.image_block(format)), call], format)
    chat.record_output("n", "Deleted.")
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "c2VhbGVk"}
    chat.sync([compaction, *wire.say(format, "Go on.")], format, based_on=chat.info().version)


def _a_job_in_doubt(chat):
    chat.append([user(), calls("j", "k", "l")], CHAT, detached=["j"])
    chat.start("j", lease_seconds=86_400, resumable_for=60)
    chat.release(chat.start("k").key)
    chat.settle(chat.abort("k", "cancelled").key, ran=True, output="Paid.", note="The bank says so.")
    chat.abort("l", "cancelled")


def _a_call_that_goes_on(chat):
    format = "anthropic"
    chat.append([*wire.say(format), *wire.respond(format, wire.Call("toolu_1", "build", {}))], format)
    for status in ({"status": "running"}, {}):
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": f"Build: {status or 'done'}", **status}
        chat.append([{"role": "user", "content": [result]}, *wire.answer(format)], format)


def read(store):
    """All that the Python face shows of a store, as JSON."""
    seen = {"calls": store.calls(limit=1000).calls, "usage": store.usage().rows, "conversations": {}}
    seen["log"] = [(e.position, e.conversation_id, e.version, e.type) for e in store.events(limit=1000).events]
    seen["given_up"] = store.conversations(given_up=True).conversations
    seen["found"] = store.search("secret redacted").hits, store.search("redacted", owner="ann").hits
    for info in store.conversations().conversations:
        chat = store.conversation(info.id)
        transcripts = {} if info.open_calls else {format: chat.transcript(format) for format in FORMATS}
        seen["conversations"][info.id] = {
            "info": info,
            "events": chat.events(),
            "messages": chat.messages(limit=100).messages,
            "inbox": chat.inbox(),
            "chunks": list(chat.stream()),
            # As text, because a prompt cache depends on every byte.
            "transcripts": {f: [t.messages_json.decode(), t.system, t.epoch] for f, t in transcripts.items()},
        }
    return jsonio.loads(jsonio.dumps(seen))
