from tests.support.chat import CHAT, calls, user
from tests.support.workers import AGENT, call_child, take


def test_a_redaction_that_aborts_a_call_stops_its_sub_agent(store):
    chat = store.conversation("parent")
    chat.send([user("My secret.")], CHAT, agent=AGENT)
    turn = take(chat)
    turn.append([calls("ask")], CHAT)
    child = call_child(store, turn, "ask", "child")
    child.append([user(), calls("pay")], CHAT, waiting=["pay"])
    chat.redact(["secret"])
    assert (chat.call("ask").state, child.call("pay").reason) == ("aborted", "stopped")
