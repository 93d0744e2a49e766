"""`chat.sync`, for a loop that keeps its own list."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

import turnlog
from tests.formats.samples import SAMPLES
from tests.formats.wire import image_block
from tests.support.chat import CHAT, answer, assert_sendable, calls, event_types, output, sendable, user
from turnlog.services.operations.base import Operation

FORMATS = ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"]
ROUND = [user("Buy it."), calls("a"), output("a", "Charged."), answer()]


def synced(chat, messages, format=CHAT):
    return chat.sync(messages, format).messages


def in_format(store, messages, format):
    source = store.conversation(f"source {len(store.conversations().conversations)}")
    source.append(messages, CHAT)
    return source.transcript(format).messages


def test_an_answer_and_the_next_input_take_one_commit_between_two_reads(store, monkeypatch):
    chat, ran, run = store.conversation("ticket"), [], Operation.run
    chat.append(ROUND[:3], CHAT)
    monkeypatch.setattr(Operation, "run", lambda operation, *rest: ran.append(operation.name) or run(operation, *rest))

    assert synced(chat, [*ROUND, user("Thanks.")]) == [*ROUND, user("Thanks.")]

    assert ran == ["sync", "read_steps", "append", "read_transcript"]


def test_a_growing_list_is_stored_once_on_every_backend(any_url):
    with turnlog.connect(**any_url) as store:
        chat, messages = store.conversation("c"), [*ROUND, user("yes"), answer(), user("yes"), answer(), *ROUND]

        for end in (1, 1, 3, 4, 5, 7, 7, 9, 11, 12):
            transcript = chat.sync(messages[:end], CHAT)

        assert transcript.epoch == 0 and event_types(chat).count("MessageAppended") == 10
        assert [m["content"] for m in transcript.messages] == [m["content"] for m in messages]


@pytest.mark.anyio
async def test_an_async_turn_syncs(any_url):
    async with turnlog.aconnect(**any_url) as store, store.conversation("c").turn() as turn:
        assert (await turn.sync(ROUND, CHAT)).messages == ROUND


@pytest.mark.parametrize("format", FORMATS)
def test_each_shape_of_a_format_is_stored_as_append_stores_it_and_only_once(store, chat, format):
    store.conversation("plain").append(SAMPLES[format], format)

    first = chat.sync(SAMPLES[format], format)

    assert first.messages == store.conversation("plain").transcript(format).messages
    assert chat.sync(SAMPLES[format], format).version == chat.sync(first.messages, format).version == first.version


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("keeps_what_it_gets", [True, False])
def test_a_result_that_the_caller_lost_comes_back(store, chat, format, keeps_what_it_gets):
    whole = in_format(store, [*ROUND, user("Twice."), calls("b", "c"), output("b", "Paid."), output("c")], format)
    before = len(in_format(store, ROUND, format))
    (well,), (done,) = in_format(store, [user("Well?")], format), whole[before - 1 : before]
    with chat.turn() as turn:
        turn.sync(whole[: before + 1], format)
        response = whole[before + 1 : -2 if format.startswith("openai") else -1]
        first, _ = turn.append(response, format).open_calls
        turn.record_output(first.key, "Paid.")

    saved = [*whole[:before], well]
    restored = chat.sync(saved, format)
    again = chat.sync([*(restored.messages if keeps_what_it_gets else saved), done], format)

    assert all(text in str(restored.messages) for text in ("Twice.", "Paid.", "may have run", "Well?"))
    assert again.messages == [*restored.messages, done] and again.epoch == 0


def test_an_empty_list_gets_the_conversation_and_creates_none(store, chat):
    assert synced(chat, []) == [] and store.conversations().conversations == []
    chat.append(ROUND, CHAT)

    assert synced(chat, []) == synced(chat, ROUND[:1]) == ROUND


TALK = [user("One."), answer("1"), user("Two."), answer("2"), user("Three."), answer("3")]


@pytest.mark.parametrize(
    "edited",
    [
        [user("Other.")],
        [*TALK[:2], user("Other.")],
        [*TALK[:3], answer("Again.")],
        [*TALK[:2], user("Other."), *TALK[3:]],
        [*TALK[:2], *TALK[4:]],
        [*TALK[:2], *TALK[3:]],
        [*TALK[:3], user("Between."), *TALK[3:]],
    ],
    ids=["first", "last", "regenerated", "middle", "turn deleted", "message deleted", "inserted"],
)
@pytest.mark.parametrize("says_so", ["based_on", "turn"])
def test_an_edited_list_is_a_branch_if_its_caller_has_read_what_it_cuts_off(chat, edited, says_so):
    old = chat.sync(TALK, CHAT)

    with chat.turn() if says_so == "turn" else nullcontext(chat) as writer:
        new = writer.sync(edited, CHAT, based_on=old.version if says_so == "based_on" else None)

    if says_so == "turn" and edited == [user("Other.")]:  # it shares no message
        assert new.messages == [*TALK, *edited]
        return
    assert (new.messages, new.epoch) == (edited, 1) and chat.sync(edited, CHAT).epoch == 1
    assert chat.fork("before", at_version=old.version).transcript(CHAT).messages == TALK


def test_a_changed_system_message_or_output_is_replaced_in_its_place(store, chat):
    chat.sync([{"role": "system", "content": "It is noon."}, *ROUND], CHAT)
    changed = [{"role": "system", "content": "It is night."}, *ROUND[:2], output("a", "[cut]"), ROUND[3]]

    transcript = chat.sync(changed, CHAT)

    assert transcript.messages == changed and chat.sync(changed, CHAT).version == transcript.version
    assert "Rewound" not in event_types(chat) and len(store.calls().calls) == 1


def test_what_was_set_aside_stays_so_whatever_the_list_still_holds(chat):
    picture = user([{"type": "text", "text": "Look."}, image_block(CHAT)])
    chat.sync([picture], CHAT)
    assert chat.repair_rejection("Could not process image", CHAT).changed

    repaired = synced(chat, [picture, answer()])

    assert "image_url" not in str(repaired) and synced(chat, repaired) == repaired
    assert "Rewound" not in event_types(chat)


def test_a_list_that_still_holds_redacted_text_does_not_put_it_back(chat):
    held = [user("Card 4242 [x]."), calls("a", arguments='{"card": "4242"}'), output("a", "4242 paid."), answer()]
    chat.sync(held, CHAT)
    chat.redact(["4242"])

    assert synced(chat, [*held, user("More.")])[-1] == user("More.") and "4242" not in str(sendable(chat))
    assert synced(chat, [user("Other.")])[-2:] == [user("More."), user("Other.")]


@pytest.mark.parametrize("erase", [False, True])
@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.parametrize("which", ["input", "answer", "output"])
def test_a_list_that_still_holds_what_was_withheld_does_not_put_it_back(chat, which, replaces, erase):
    held = [user("Hi."), answer("the answer"), user("the input"), calls("a"), output("a", "the output"), answer()]
    stand_in = {"input": user("Blocked."), "answer": answer("Blocked."), "output": output("a", "Blocked.")}[which]
    chat.sync(held, CHAT)
    version = next(event.version for event in chat.events() if f"the {which}" in str(event.data))
    epoch = chat.withhold({version: stand_in if replaces else None}, erase=erase).epoch
    shown = sendable(chat)

    for messages in (held, shown):
        transcript = chat.sync([*messages, user("More.")], CHAT)
        assert transcript.messages == [*shown, user("More.")] and transcript.epoch == epoch
    assert f"the {which}" not in str(chat.events() if erase else shown)


def test_a_new_message_is_not_taken_for_one_that_was_erased(chat):
    chat.sync([user("Hi."), answer(), user("Something rude.")], CHAT)
    epoch = chat.withhold({3: None}, erase=True).epoch

    for more in ([user("Sorry.")], [user("Sorry."), answer("Fine."), user("Thanks.")]):
        transcript = chat.sync([user("Hi."), answer(), *more], CHAT)
        assert transcript.messages == [user("Hi."), answer(), *more] and transcript.epoch == epoch


def test_a_message_after_an_answer_that_was_lost_is_no_edit(chat):
    chat.sync(TALK[:4], CHAT)

    assert synced(chat, [*TALK[:3], user("Three.")]) == TALK[:5]


def test_a_list_may_drop_its_oldest_turns_and_its_tool_messages(chat):
    system = {"role": "system", "content": "Be brief."}
    chat.sync([system, *TALK, *ROUND], CHAT)

    transcript = chat.sync([system, *TALK[4:], ROUND[0], ROUND[3], user("More.")], CHAT)

    assert (transcript.messages, transcript.epoch) == ([system, *TALK, *ROUND, user("More.")], 0)


def test_cache_marks_and_dropped_reasoning_are_no_edits(chat):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "sealed"}
    said = {"type": "text", "text": "Hi."}
    first = chat.sync([user("Hi."), {"role": "assistant", "content": [thought, said]}], "anthropic")

    marked = [{"role": "user", "content": [said | {"cache_control": {"type": "ephemeral"}}]}, answer("Hi.")]

    assert chat.sync(marked, "anthropic").version == first.version


def test_a_call_that_the_list_has_left_behind_is_closed_and_its_late_result_kept(chat):
    stuck = [user(), calls("a"), user("Well?")]
    with pytest.raises(turnlog.CallsOpen):
        chat.sync(stuck[:2], CHAT)

    mended = synced(chat, stuck)
    late = synced(chat, [*stuck, output("a", "Charged.")])

    assert "may have run" in mended[2]["content"] and late[:4] == mended
    assert late[4]["content"].endswith("Charged.") and synced(chat, late) == late


def test_a_call_that_another_worker_runs_is_left_alone(chat):
    chat.append([user(), calls("a")], CHAT)
    chat.start("a")

    with pytest.raises(turnlog.CallsOpen):
        chat.sync([user(), calls("a"), user("Well?")], CHAT)

    assert chat.call("a").state == "running"


def test_an_output_without_its_call_reaches_the_model_as_a_note(chat):
    given = [output("gone", "Charged."), user()]

    note, said = synced(chat, given)

    assert note["role"] == "user" and note["content"].endswith("Charged.")
    assert synced(chat, given) == synced(chat, [note, said]) == [note, said]


def test_a_response_stands_before_input_that_its_model_did_not_see(chat):
    chat.sync([user("One.")], CHAT)
    chat.append([user("Two.")], CHAT)

    assert synced(chat, TALK[:2]) == TALK[:3]


def test_a_turn_knows_what_its_model_saw_even_if_the_list_does_not(chat):
    chat.append([user("One."), user("Two.")], CHAT)
    with chat.turn() as turn:
        turn.sync([user("One.")], CHAT)

        assert synced(turn, TALK[:2]) == [user("One."), user("Two."), answer("1")]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("keeps_what_it_gets", [True, False])
def test_compaction_and_shortening_stay_whatever_the_list_still_holds(store, chat, format, keeps_what_it_gets):
    messages = []
    for n in range(4):
        turn = [user(f"Buy {n}."), calls(f"c{n}"), output(f"c{n}", "x" * 99), answer()]
        messages = [*messages, *in_format(store, turn, format)]
        transcript = chat.sync(messages, format)
        messages = transcript.messages if keeps_what_it_gets else messages
        chat.shorten(10)
        chat.compact(f"Summary {n}.", keep_last_turns=2)

    assert "Rewound" not in event_types(chat) and len(store.calls(conversation_id=chat.id).calls) == 4
    assert synced(chat, messages, format) == chat.transcript(format).messages


def test_writers_that_send_the_same_list_at_once_store_it_once(db):
    with db.connect() as store, ThreadPoolExecutor(4) as pool:
        for n in range(5):
            lists = pool.map(synced, [store.conversation(f"c{n}")] * 4, [ROUND + TALK] * 4)
            assert list(lists) == [ROUND + TALK] * 4


def test_the_stores_own_limits_apply(sqlite_db):
    id = "x" * 300
    with sqlite_db.connect(limits=turnlog.Limits(max_messages=2, max_id_length=500)) as store:
        store.conversation("c").sync([*TALK, user(), calls(id, "b"), output(id), output("b")], CHAT)

        assert store.conversation("c").call(id).state == "answered"


@pytest.mark.parametrize(
    ("messages", "cause"), [([user(), {"role": "robot"}], r"messages\[1\].*robot"), (user(), "must be a list")]
)
def test_a_bad_list_is_refused_whole(store, chat, messages, cause):
    with pytest.raises(turnlog.InvalidRequest, match=cause):
        chat.sync(messages, CHAT)

    assert store.conversations().conversations == []


MOVES = st.lists(st.sampled_from(["say", "answer", "call", "crash", "adopt", "notice"]), max_size=14)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(MOVES)
def test_a_list_that_only_grows_never_changes_what_was_sent(store, moves):
    chat = store.conversation(f"c{len(store.conversations(limit=1000).conversations)}")
    note(str(moves))
    messages, sent, said = [user("yes")], [], 1
    for n, move in enumerate(["adopt", *moves]):
        if move == "say":
            messages, said = [*messages, user("yes")], said + 1
        elif move == "answer":
            messages = [*messages, answer()]
        elif move == "call":
            messages = [*messages, calls("call_0"), output("call_0", f"result {n}")]
        elif move == "crash":
            with chat.turn() as turn:
                turn.append([calls(f"c{n}")], CHAT)
        elif move == "notice":
            for call in store.calls(conversation_id=chat.id, state="aborted").calls:
                chat.record_output(call.key, "late")
        transcript = chat.sync(messages, CHAT)
        assert_sendable(transcript.messages)
        assert transcript.messages[: len(sent)] == sent and transcript.epoch == 0
        sent = transcript.messages
        messages = sent if move in ("adopt", "notice") else messages

    assert sent.count(user("yes")) == said
