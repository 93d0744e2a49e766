"""What the console shows of inboxes, workers and sub-agents."""

from tests.console.scenes import Scene, on_one_database
from tests.support.chat import CHAT, answer

ANSWERS, CONVERSATION = "/console/answers", "/console/conversation"


def test_what_needs_an_answer_is_listed_by_its_wait_with_its_agent_tries_and_last_error(scene, clock, visitor):
    for id in ("dead", "failed", "deployed", "live", "held"):
        scene.send(id)
    scene.take_up("dead", lease_seconds=30)
    scene.take_up("live", lease_seconds=3600)
    scene.store.conversation("held").cancel()
    scene.leave("failed", scene.take_up("failed"), "KeyError")
    clock.advance(9)
    scene.leave("failed", scene.take_up("failed"), "TimeoutError")
    clock.advance(11)
    scene.leave("deployed", scene.take_up("deployed"))
    clock.advance(20)
    scene.send("new", agent="sales")
    Scene(scene.engine, "other").send("theirs")
    clock.advance(60)

    overview = visitor.open()
    assert "Need an answer 4 Oldest 1m 30s" in overview.text
    assert visitor.open(overview.links["Answers"]).text.endswith(
        "failed support 2 tries Its turn failed: TimeoutError 1m 30s"
        " deployed support Its turn was handed over 1m 20s"
        " dead support 1 try Its turn died 1m 10s"
        " new sales Input waits in its inbox 1m"
    )
    assert "It has waited 1m 10s for a worker of support" in visitor.open(CONVERSATION, id="dead").text
    assert "It has waited" not in visitor.open(CONVERSATION, id="live").text


def test_a_give_up_has_its_last_error_and_can_be_found_after_its_conversation_has_gone_on(scene, clock, visitor):
    for id, error in [("failed", "TimeoutError"), ("dead", None)]:
        scene.send(id)
        while turn_id := scene.take_up(id, max_tries=2):
            if error:
                scene.leave(id, turn_id, error)
            clock.advance(60)
    clock.advance(60)
    scene.give_up("refused", "The card 4111 is blocked.")
    scene.store.conversation("refused").redact(["4111"], replacement="…")
    Scene(scene.engine, "other").give_up("theirs")
    clock.advance(60)

    rows = [
        "failed support 2 tries Its turn failed: TimeoutError 4m",
        "dead support 2 tries Its turn died 2m",
        "refused support 1 try Its turn failed: The card … is blocked. 1m",
    ]
    assert "Given up 3 Oldest 4m" in visitor.open().text
    given_up = visitor.open(ANSWERS, show="given-up")
    assert given_up.text.endswith(" ".join(rows))
    page = visitor.open(given_up.links["failed"]).text
    assert "An answer was given up 4m ago" in page and "Turn failed backend TimeoutError" in page
    assert "Given up support has no answer after 2 tries" in page

    for id in ("failed", "dead", "refused"):
        scene.store.conversation(id).append([answer()], CHAT)
    assert "Given up 0 3 in the last day" in visitor.open().text
    assert "No conversation was left" in visitor.open(ANSWERS, show="given-up").text
    assert visitor.open(ANSWERS, show="recent").text.endswith(" ".join(reversed(rows)))
    clock.advance(86_400)
    assert "No answer was given up" in visitor.open(ANSWERS, show="recent").text


@on_one_database
def test_a_long_list_has_pages_and_a_bad_address_is_refused(scene, visitor):
    for number in range(51):
        scene.send(f"c{number:02}")
    second = visitor.open(visitor.open(ANSWERS).links["Next"])
    assert "c50" in second.links and "c49" not in second.links and "51 to 51 of 51" in second.text
    assert [visitor.open(ANSWERS, **query).status for query in ({"show": "all"}, {"offset": "-1"})] == [422, 422]


@on_one_database
def test_input_is_shown_as_waiting_or_held_until_it_leaves_the_inbox(scene, visitor):
    chat = scene.store.conversation("c")
    _, second, _ = (scene.send("c", text) for text in ("First.", "Second.", "Third."))
    chat.withdraw(second.id)
    scene.leave("c", scene.take_up("c"))
    scene.send("c", "Faster.", mode="steer")

    top, timeline = visitor.open(CONVERSATION, id="c").text.split("Timeline")
    assert top.endswith("Inbox No model has read this yet waiting sent just now for support Third. ")
    for words in [
        "Sent to support by backend · goes to the inbox",
        "User message, queued First.",
        "User message, queued Second.",
        "User message, queued waiting Third.",
        "Withdrawn an input · by backend",
        "Turn began for support",
        "User taken from the inbox First.",
        "Turn handed over by backend",
        "joins the run that is under way",
    ]:
        assert words in timeline
    assert "1 in the inbox" in visitor.open("/console/conversations").text

    chat.cancel()
    text = visitor.open(CONVERSATION, id="c").text
    assert "until more is sent stopped sent just now" in text and "User message, queued stopped Third." in text
    assert "Stopped: no worker answers" in text and "waiting" not in text


@on_one_database
def test_a_call_and_its_sub_agent_link_to_each_other_and_an_approval_shows(scene, visitor):
    key, chat = scene.delegate("parent", "child"), scene.store.conversation("parent")
    parent = visitor.open(CONVERSATION, id="parent")
    assert "Waits for its sub-agent" in parent.text and "has a sub-agent work in child" in parent.text
    child = visitor.open(parent.links["child"])
    assert "waiting charge c2 Waits for a person" in child.text
    version = child.links["parent"].rpartition("#v")[2]
    assert chat.call("c1").key.startswith(f"tc_{version}_")

    chat.approve(key)
    child = visitor.open(CONVERSATION, id="child").text
    assert "approved charge c2 Approved, and yet to be run" in child and "Approved charge c2 by backend" in child
    assert "Its sub-agent has had a decision" in visitor.open(CONVERSATION, id="parent").text
    assert "approved charge child Approved, and yet" in visitor.open("/console/calls").text
    assert "parent support A call has had its decision" in visitor.open(ANSWERS).text
