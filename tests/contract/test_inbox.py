"""The inbox and what is owed, through the operations that a worker uses."""

import base64
from datetime import UTC, datetime

import pytest

import turnlog
from tests.support.chat import CHAT
from tests.support.workers import AGENT, call_child, due, take


def said(text, role="user"):
    return [{"role": role, "content": text}]


def calling(*ids):
    calls = [{"id": id, "type": "function", "function": {"name": "refund", "arguments": "{}"}} for id in ids]
    return [{"role": "assistant", "tool_calls": calls}]


def send(chat, text, agent=AGENT, **options):
    return chat.send(said(text), CHAT, agent=agent, **options)


def answer(turn, text="Done."):
    turn.transcript(CHAT)
    turn.append(said(text, "assistant"), CHAT)
    turn.end()


def texts(chat):
    return [message.get("content") for message in chat.transcript(CHAT).messages]


def suspend(chat, *ids, **options):
    send(chat, "Refund it.", context={"user": 7})
    turn = take(chat)
    calls = turn.append(calling(*ids), CHAT, waiting=ids, **options).open_calls
    turn.end()
    return [call.key for call in calls]


def test_each_input_gets_a_turn_of_its_own_in_order_and_is_in_no_transcript_before(store, chat):
    ids = [send(chat, text, context={"n": n}).id for n, text in enumerate("abc")]
    assert [(one.id, one.text, one.agent) for one in chat.inbox()] == [
        (id, text, AGENT) for id, text in zip(ids, "abc", strict=True)
    ]
    assert (texts(chat), chat.messages().messages, chat.messages().waiting) == ([], [], chat.inbox())
    for n in range(3):
        assert due(store) == [chat.id]
        turn = take(chat)
        assert (turn.context, turn.resumes, chat.info().inbox) == ({"n": n}, None, 2 - n)
        assert due(store) == [] and take(chat) is None
        answer(turn, str(n))
    assert texts(chat) == ["a", "0", "b", "1", "c", "2"]
    assert due(store) == [] and take(chat) is None and chat.inbox() == []


def test_a_worker_touches_only_what_was_asked_of_its_agent(store, chat, clock):
    plain = store.conversation("plain")
    plain.append(said("Anyone?"), CHAT)
    plain._try_to_begin("reject", 0)._lease.release()
    send(chat, "For sales.", agent="sales")
    send(chat, "For support.")
    clock.advance(60)
    assert (due(store), due(store, agent="sales"), due(store, agent=AGENT)) == ([chat.id], [chat.id], [])
    assert take(chat) is None and take(plain) is None
    answer(take(chat, "sales"))
    assert due(store, agent=AGENT) == [chat.id]
    answer(take(chat))
    chat.append(said("Only appended."), CHAT)
    assert due(store) == []


def test_the_list_begins_with_the_longest_waiting_and_a_served_conversation_goes_to_its_end(store, clock):
    for id in "bba" + "c":
        send(store.conversation(id), "Hi.")
        clock.advance(1)
    store.conversation("a").update(owner="ann", metadata={"plan": "pro"})
    assert due(store) == ["b", "a", "c"]
    answer(take(store.conversation("b")))
    send(store.conversation("a"), "More.")
    first = store.conversations(needs_answer=True, limit=2)
    assert [found.id for found in first.conversations] + due(store, cursor=first.next_cursor) == ["a", "c", "b"]
    assert due(store, owner="ann") == due(store, metadata={"plan": "pro"}) == due(store, prefix="a") == ["a"]


def test_an_input_can_be_withdrawn_until_it_is_taken_up(store, chat):
    first, second = send(chat, "a"), send(chat, "b")
    chat.withdraw(first.id)
    turn, version = take(chat), chat.info().version
    for gone in (first, second):
        with pytest.raises(turnlog.NotInInbox):
            chat.withdraw(gone.id)
    with pytest.raises(turnlog.UnknownInput):
        chat.withdraw("in_1_00000000")
    assert chat.info().version == version
    answer(turn)
    assert texts(chat) == ["b", "Done."]


@pytest.mark.parametrize(
    ("messages", "options", "cause"),
    [
        (said("a"), {"mode": "later"}, "mode"),
        (said("a"), {"agent": ""}, "agent"),
        (said("a"), {"agent": None}, "agent"),
        (said("a"), {"agent": "a\nb"}, "agent"),
        (said("a"), {"context": object()}, "plain JSON"),
        (said("a"), {"context": {1: "a"}}, "plain JSON"),
        (said("a"), {"context": float("nan")}, "plain JSON"),
        (said("a"), {"context": "x" * 20_000}, "limit"),
        (said("a", "assistant"), {}, "user's and system"),
        ([{"role": "tool", "tool_call_id": "a", "content": "b"}], {}, "user's and system"),
        ("a", {}, "list"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(store, chat, messages, options, cause):
    with pytest.raises(turnlog.InvalidRequest, match=cause):
        chat.send(messages, CHAT, **{"agent": AGENT} | options)
    assert store.conversations().conversations == []


def test_the_inbox_is_bounded_in_inputs_and_in_bytes(sqlite_db):
    with sqlite_db.connect(limits=turnlog.Limits(max_bytes=10_000)) as store:
        many, large = store.conversation("many"), store.conversation("large")
        sent = [send(many, "a") for _ in range(100)]
        send(large, "x" * 6000)
        for chat, text in ((many, "a"), (large, "x" * 6000)):
            version = chat.info().version
            with pytest.raises(turnlog.InboxFull):
                send(chat, text)
            assert chat.info().version == version
        many.withdraw(sent[5].id)
        assert send(many, "a").queued


def test_a_repeated_send_is_stored_once(chat):
    first = send(chat, "a", idempotency_key="k")
    answer(take(chat))
    assert send(chat, "a", idempotency_key="k") == first and chat.inbox() == []


def test_sending_nothing_asks_for_an_answer_to_the_history(store, chat):
    with pytest.raises(turnlog.UnknownConversation):
        chat.send([], CHAT, agent=AGENT)
    chat.append([*said("Hi."), *said("Go away.", "assistant")], CHAT)
    chat.rewind_before(chat.messages().messages[-1].id)
    chat.send([], CHAT, agent=AGENT)
    answer(take(chat), "Hello.")
    assert texts(chat) == ["Hi.", "Hello."]


@pytest.mark.parametrize("how", ["steer", "append"])
@pytest.mark.parametrize("in_time", [True, False])
def test_input_in_mid_turn_is_owed_an_answer_only_if_the_last_request_missed_it(store, chat, how, in_time):
    send(chat, "a", context="first")
    turn = take(chat)
    send(chat, "queued")
    turn.transcript(CHAT)
    send(chat, "b", mode="steer", context="second") if how == "steer" else chat.append(said("b"), CHAT)
    if in_time:
        turn.transcript(CHAT)
    turn.append(said("1", "assistant"), CHAT)
    turn.end()
    if not in_time:
        late = take(chat)
        assert late.context == ("second" if how == "steer" else "first")
        answer(late, "2")
    answer(take(chat), "3")
    assert texts(chat) == (["a", "b", "1"] if in_time else ["a", "1", "b", "2"]) + ["queued", "3"]


def test_steering_input_keeps_its_place_when_nothing_is_under_way(chat):
    send(chat, "a")
    assert send(chat, "b", mode="steer").queued
    assert [one.text for one in chat.inbox()] == ["a", "b"]


def test_steering_does_not_repair_a_dead_turn_that_a_worker_will_resume(chat, clock):
    send(chat, "a")
    dead = take(chat)
    dead.append(calling("c1"), CHAT)
    clock.advance(31)
    assert send(chat, "b", mode="steer").aborted == []
    assert [call.call_id for call in take(chat).open_calls] == ["c1"]


@pytest.mark.parametrize("reaped", [False, True])
def test_a_dead_turn_is_resumed_before_the_inbox_with_its_context(store, chat, clock, reaped):
    send(chat, "a", context={"user": 7})
    dead = take(chat)
    dead.append(calling("c1"), CHAT)
    send(chat, "b")
    clock.advance(29)
    assert due(store) == []
    clock.advance(2)
    if reaped:
        store.repair()
    assert due(store) == [chat.id]
    turn = take(chat)
    assert (turn.resumes, turn.context, len(turn.open_calls)) == (dead.id, {"user": 7}, 0 if reaped else 1)
    assert [one.text for one in chat.inbox()] == ["b"]
    with pytest.raises(turnlog.TurnEnded):
        dead.append(said("Late.", "assistant"), CHAT)


@pytest.mark.parametrize("reaped", [False, True])
def test_a_turn_that_died_after_its_answer_is_not_answered_again(store, chat, clock, reaped):
    send(chat, "a")
    take(chat).append(said("1", "assistant"), CHAT)
    clock.advance(31)
    if reaped:
        store.repair()
    assert take(chat) is None
    assert (due(store), chat.info().turn_id, chat.info().given_up_at) == ([], None, None)


def test_a_turn_that_keeps_dying_is_given_up_and_the_inbox_goes_on(store, chat, clock):
    send(chat, "a")
    send(chat, "b")
    for deaths in range(3):
        turn = take(chat, max_tries=3)
        assert chat.info().deaths == deaths
        turn.repair("own_turn")
        turn.append(calling(f"c{deaths}"), CHAT)  # asking for the fatal tool again is no progress
        clock.advance(31)
    assert take(chat, max_tries=3) is None
    (given_up,) = [event.data for event in chat.events() if event.type == "AnswerGivenUp"]
    assert (given_up["agent"], given_up["tries"], given_up["turn_id"]) == (AGENT, 3, turn.id)
    assert [found.id for found in store.conversations(given_up=True).conversations] == [chat.id]
    assert chat.info().open_calls == 0
    answer(take(chat, max_tries=3))
    assert store.conversations(given_up=True).conversations == [] and texts(chat)[-2:] == ["b", "Done."]


def test_progress_renews_the_tries_but_not_for_ever(chat, clock):
    send(chat, "a")
    turns = 0
    while turn := take(chat, max_tries=2):
        turns += 1
        turn.append(calling(f"c{turns}"), CHAT)
        turn.record_output(f"c{turns}", "ok")
        clock.advance(31)
    assert turns == 20 and chat.info().given_up_at is not None


def test_a_handover_is_taken_up_at_once_and_is_no_death(store, chat):
    send(chat, "a")
    turn = take(chat, max_tries=1)
    turn.append(calling("c1"), CHAT)
    for _ in range(12):
        turn.leave()
        with pytest.raises(turnlog.TurnEnded):
            turn.start("c1")
        assert turn.end().aborted == []
        turn = take(chat, max_tries=1)
        assert [call.state for call in turn.open_calls] == ["issued"]


def test_a_failed_turn_is_tried_again_after_a_pause_that_grows(store, chat, clock):
    send(chat, "a")
    for pause in (0.5, 1, 2):
        take(chat).leave("ValueError")
        clock.advance(pause - 0.01)
        assert due(store) == [] and take(chat) is None
        clock.advance(0.02)
        assert due(store) == [chat.id]
    take(chat).give_up("The key is wrong.")
    assert due(store) == [] and chat.info().given_up_at is not None


@pytest.mark.parametrize("state", ["live", "dead", "left", "suspended", "idle"])
def test_a_stop_holds_until_the_next_send(store, chat, clock, state):
    if state == "suspended":
        (key,) = suspend(chat, "c1")
    elif state != "idle":
        send(chat, "a")
        turn = take(chat)
        turn.leave() if state == "left" else clock.advance(31 if state == "dead" else 0)
    send(chat, "held")
    chat.cancel()
    clock.advance(60)
    assert due(store) == [] and take(chat) is None
    if state == "suspended":
        with pytest.raises(turnlog.AlreadyAborted):
            chat.approve(key)
    send(chat, "next")
    for text in ("held", "next"):
        turn = take(chat)
        assert (turn.resumes, texts(chat)[-1]) == (None, text)
        answer(turn)


def test_a_queued_message_waits_behind_an_approval_and_a_decision_is_recorded_once(store, chat):
    first, second = suspend(chat, "c1", "c2")
    send(chat, "queued")
    assert due(store) == [] and take(chat) is None
    assert chat.deny(second, "Too much.").reason == "denied"
    assert due(store) == []  # the other still waits
    assert chat.approve(first).approved
    for decide, key in ((chat.approve, first), (chat.deny, first), (chat.approve, second), (chat.deny, second)):
        with pytest.raises(turnlog.Conflict):
            decide(key)
    turn = take(chat)
    assert turn.context == {"user": 7} and [(call.key, call.approved) for call in turn.open_calls] == [(first, True)]
    turn.record_output(turn.start(first).key, "Refunded.")
    answer(turn)
    answer(take(chat))
    assert texts(chat)[-4:] == [texts(chat)[3], "Done.", "queued", "Done."] and due(store) == []


def test_an_approval_during_the_turn_that_asked_is_not_lost(store, chat):
    send(chat, "a")
    turn = take(chat)
    turn.append(calling("c1"), CHAT, waiting=["c1"])
    chat.approve("c1")
    turn.end()
    resumed = take(chat)
    resumed.end()  # a handler that ignores it is not called again and again
    assert resumed.resumes == turn.id and due(store) == []


def test_a_steering_message_voids_an_approval(chat):
    (key,) = suspend(chat, "c1")
    assert [(call.key, call.reason) for call in send(chat, "No.", mode="steer").aborted] == [(key, "replaced")]
    turn = take(chat)
    assert (turn.open_calls, texts(chat)[-1]) == ([], "No.")


def test_an_approval_that_expires_frees_the_inbox_without_a_reaper(store, chat, clock):
    suspend(chat, "c1", expires_at=datetime.fromtimestamp(clock.now + 60, UTC))
    send(chat, "queued")
    assert due(store) == []
    clock.advance(61)
    assert due(store) == [chat.id]
    answer(take(chat))
    assert chat.call("c1").reason == "expired"


def test_a_dead_clients_claim_holds_the_inbox_up_only_until_it_is_stale(store, chat, clock):
    (key,) = suspend(chat, "c1")
    chat.start(key)
    send(chat, "queued")
    assert due(store) == [] and take(chat) is None
    clock.advance(601)
    assert due(store) == [chat.id]
    assert take(chat).context == {"user": 7} and chat.call(key).reason == "hanging"


@pytest.mark.parametrize("stopped", [False, True])
def test_a_jobs_result_is_owed_an_answer_by_the_agent_that_began_it(store, chat, stopped):
    send(chat, "a", context="mine")
    turn = take(chat)
    turn.append(calling("c1"), CHAT, detached=["c1"])
    answer(turn)
    send(chat, "b", agent="sales")
    answer(take(chat, "sales"))
    if stopped:
        chat.cancel()
    with chat.job("c1") as job:
        job.finish("Ready.")
    assert due(store, agent=AGENT) == ([] if stopped else [chat.id])
    assert stopped or take(chat).context == "mine"


def test_a_fork_answers_nothing_of_its_source(store, chat, clock):
    send(chat, "a")
    take(chat).append(calling("c1"), CHAT)
    send(chat, "b")
    fork = chat.fork("copy")
    clock.advance(31)
    assert due(store) == [chat.id] and fork.inbox() == []


def test_a_redaction_reaches_waiting_input_and_its_context_and_the_ended_turn_is_taken_up_again(store, chat):
    send(chat, "Pay with 4111-1111.", context={"card": "4111-1111"})
    ended = take(chat)
    send(chat, "I said 4111-1111.", context="4111-1111")
    chat.redact(["4111-1111", "user"], "[gone]")
    assert "4111" not in str(chat.events())
    turn = take(chat, max_tries=1)
    assert (turn.resumes, turn.context) == (ended.id, {"card": "[gone]"})
    answer(turn)
    assert take(chat).context == "[gone]"
    assert chat.transcript(CHAT).messages[-1] == said("I said [gone].")[0]


def test_erasing_a_message_erases_it_as_it_was_sent_too(chat):
    send(chat, "My secret.")
    fork = chat.fork("copy")
    with pytest.raises(turnlog.InvalidRequest, match="Withdraw"):
        chat.withhold({2: None})
    answer(take(chat))
    chat.withhold({chat.messages().messages[0].version: None}, erase=True)
    assert "secret" not in str(chat.events()) + str(fork.events())


def test_a_waiting_file_can_be_shown_and_reaches_the_model_whole(chat):
    data = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 64
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}"}}
    chat.send(said([image]), CHAT, agent=AGENT)
    assert chat.file(chat.inbox()[0].parts[0].id) == data
    assert take(chat).transcript(CHAT).messages == said([image])


def test_a_withheld_file_is_not_served_by_the_id_that_it_had_in_the_inbox(chat):
    files = []
    for data in (b"kept", b"withheld"):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}"}}
        chat.send(said([image]), CHAT, agent=AGENT)
        files.append(chat.inbox()[0].parts[0].id)
        take(chat).end()
    chat.withhold({chat.messages().messages[-1].version: None})
    assert chat.file(files[0]) == b"kept"
    with pytest.raises(turnlog.UnknownFile):
        chat.file(files[1])


def test_an_erasure_takes_the_inbox(store, chat):
    send(chat, "a")
    chat.erase()
    assert due(store) == []
    send(chat, "b")
    assert [one.text for one in chat.inbox()] == ["b"]


@pytest.mark.parametrize("how", ["fails", "gives up", "ignores it"])
def test_an_approval_that_its_agent_never_uses_does_not_hold_the_inbox_up(chat, clock, how):
    (key,) = suspend(chat, "c1")
    send(chat, "queued")
    chat.approve(key)
    turn = take(chat)
    turn.leave("ValueError") if how == "fails" else turn.give_up("No.") if how == "gives up" else turn.end()
    clock.advance(1)
    assert how != "fails" or take(chat, max_tries=1) is None
    assert (chat.call(key).reason, chat.call(key).outcome) == ("cancelled", "not_run")
    assert take(chat).resumes is None and texts(chat)[-1] == "queued"


def test_an_approval_stays_while_another_decision_is_to_come(chat):
    first, second = suspend(chat, "c1", "c2")
    chat.approve(first)
    take(chat).end()
    chat.deny(second)
    assert [(call.key, call.approved) for call in take(chat).open_calls] == [(first, True)]


@pytest.mark.parametrize("reaped", [False, True])
def test_steering_input_is_not_given_up_with_the_turn_that_it_joined(store, chat, clock, reaped):
    send(chat, "a")
    take(chat).append(calling("c1"), CHAT)
    clock.advance(31)
    if reaped:
        store.repair()
    send(chat, "b", mode="steer")
    assert take(chat, max_tries=1) is not None


def test_giving_up_keeps_a_decision_that_came_meanwhile(chat):
    send(chat, "a")
    turn = take(chat)
    turn.append(calling("c1"), CHAT, waiting=["c1"])
    chat.approve("c1")
    turn.give_up("No.")
    assert [call.approved for call in take(chat).open_calls] == [True]


def test_no_decision_brings_a_stopped_run_back(store, chat):
    send(chat, "a")
    turn = take(chat)
    turn.append(calling("c1", "c2"), CHAT, waiting=["c1", "c2"])
    chat.cancel()
    with pytest.raises(turnlog.AlreadyAborted):
        chat.approve("c1")
    chat.abort("c2", "denied")
    turn.end()
    assert due(store) == []


def test_a_sub_agents_decision_outlives_the_turn_that_it_came_in(store, chat):
    send(chat, "a")
    turn = take(chat)
    key = turn.start(turn.append(calling("c1"), CHAT).open_calls[0].key).key
    call_child(store, turn, key, "child")
    store.conversation("child").append([*said("Do it."), *calling("inner")], CHAT, waiting=["inner"])
    store.conversation("child").approve("inner")
    turn.leave()
    turn = take(chat)
    turn.release(key)
    turn.end()
    assert due(store) == [chat.id]


def test_a_turn_whose_leaving_met_an_outage_is_left_and_not_ended_by_its_block(chat, monkeypatch):
    def away(*given):
        raise turnlog.Unavailable("Away.")

    with chat.turn() as turn:
        turn.append([*said("a"), *calling("c1")], CHAT)
        with monkeypatch.context() as outage, pytest.raises(turnlog.Unavailable):
            outage.setattr(chat._backend, "run", away)
            turn.leave()
    assert (chat.call("c1").state, chat.events()[-1].type) == ("issued", "TurnLeft")


def test_a_repeated_request_stops_no_sub_agent(store, chat):
    chat.append(said("a"), CHAT, idempotency_key="k")
    with chat.turn() as turn:
        key = turn.start(turn.append(calling("c1"), CHAT).open_calls[0].key).key
        call_child(store, turn, key, "child")
        store.conversation("child").append([*said("Do it."), *calling("inner")], CHAT, waiting=["inner"])
        turn.release(key)
    chat.append(said("a"), CHAT, idempotency_key="k")
    assert [call.call_id for call in chat.waiting_calls()] == ["inner"]


@pytest.mark.parametrize("how", ["died", "left", "reaped"])
def test_a_rewind_drops_the_run_of_a_turn_that_is_gone(store, chat, clock, how):
    send(chat, "Old.", context="old")
    turn = take(chat)
    turn.append(calling("a"), CHAT)
    if how == "left":
        turn.leave()
    clock.advance(31)
    if how == "reaped":
        chat.repair()
    chat.rewind_before(chat.messages().messages[0].id)
    assert due(store) == []
    send(chat, "New.", context="new")
    turn = take(chat)
    assert (turn.resumes, turn.context, texts(chat)) == (None, "new", ["New."])


def test_a_turns_own_rewind_does_not_drop_its_run(store, chat, clock):
    send(chat, "a")
    turn = take(chat)
    asked = chat.info().version
    turn.append(said("A draft.", "assistant"), CHAT)
    clock.advance(31)
    turn.rewind(asked)
    assert take(chat).resumes == turn.id


def test_a_rewind_that_keeps_an_approved_call_keeps_its_run(chat):
    (key,) = suspend(chat, "a")
    suspended = chat.info().version
    chat.approve(key)
    chat.rewind(suspended)
    assert [call.key for call in take(chat).open_calls] == [key]


def test_a_stream_waits_for_the_turn_that_answers_what_was_sent(chat):
    for text in "ab":
        send(chat, text)
        waiting = chat._read_chunks(None)
        assert (waiting.chunks, waiting.ended) == ([], False)
        (turn := take(chat)).publish(text)
        answer(turn)
        assert [chunk.data for chunk in chat.stream(waiting.after)] == [text]


@pytest.mark.parametrize("why", ["withdrawn", "no worker"])
def test_a_stream_stops_waiting_for_a_turn_that_does_not_come(chat, clock, why):
    sent = send(chat, "a")
    waiting = chat._read_chunks(None)
    chat.withdraw(sent.id) if why == "withdrawn" else clock.advance(61)
    assert chat._read_chunks(waiting.after).ended


@pytest.mark.parametrize("how", ["left", "died", "failed"])
def test_a_stream_goes_on_in_the_turns_that_take_its_own_over(chat, clock, how):
    send(chat, "a")
    send(chat, "b")
    for text in "12":
        (turn := take(chat)).publish(text)
        turn._flush() if how == "died" else turn.leave("Down." if how == "failed" else None)
        clock.advance(31)
        if text == "1":
            first = chat._read_chunks(None)
    for text in "3b":
        (turn := take(chat)).publish(text)
        answer(turn)
    assert first.ended == (how == "failed")
    assert [chunk.data for chunk in chat.stream(first.after)] == ([] if how == "failed" else ["2", "3"])


def test_a_stream_ends_if_nobody_takes_its_turn_over(chat, clock):
    send(chat, "a")
    take(chat).leave()
    clock.advance(61)
    assert chat._read_chunks(None).ended
