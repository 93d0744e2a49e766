"""The rules by which `sync` reads a list, each in the cases that once broke it."""

from contextlib import nullcontext, suppress

import pytest

import turnlog
from tests.formats.samples import SAMPLES
from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.formats import FORMATS

RESPONSES = "openai-responses"
CARD = "4111111111111111"
TALK = [user("One."), answer("1"), user("Two."), answer("2")]
PAYMENT = [user("Pay."), calls("pay"), output("pay", "CHARGED"), answer("Paid.")]


def in_format(store, messages, format):
    source = store.conversation(f"source {len(store.conversations(limit=1000).conversations)}")
    source.append(messages, CHAT)
    return source.transcript(format).messages


def refused(chat, messages, *words, error=turnlog.Conflict, format=CHAT, **options):
    before = chat.sync([], format).version
    with pytest.raises(error) as error:
        chat.sync(messages, format, **options)
    assert all(word in str(error.value) for word in words), error.value
    assert chat.sync([], format).version == before


# A list takes away only what its caller has read


@pytest.mark.parametrize("how", ["bare", "based_on", "turn"])
def test_a_second_tab_does_not_undo_what_the_first_has_paid(any_store, how):
    chat = any_store.conversation("c")
    held = chat.sync(TALK, CHAT)
    chat.sync([*TALK, *PAYMENT], CHAT)

    with chat.turn() if how == "turn" else nullcontext(chat) as tab:
        after = tab.sync([*TALK, user("Hello?")], CHAT, based_on=held.version if how == "based_on" else None)

    assert after.messages == [*TALK, *PAYMENT, user("Hello?")] and after.epoch == 0


def test_an_edit_does_not_cut_off_what_was_stored_since(chat):
    held = chat.sync(TALK, CHAT)
    chat.append(PAYMENT, CHAT)

    refused(chat, [*TALK[:2], user("Other.")], "messages[2]", "after version 4", based_on=held.version)


def test_what_a_rewind_has_brought_back_since_was_not_read(chat):
    whole = chat.sync(TALK, CHAT)
    chat.rewind(2)
    held = chat.sync([], CHAT)
    chat.rewind(whole.version)

    new = [user("Other."), answer("Yes.")]
    assert chat.sync([*held.messages, *new], CHAT, based_on=held.version).messages == [*TALK, *new]


@pytest.mark.parametrize("how", ["bare", "based_on"])
def test_an_old_list_does_not_undo_a_rewind_and_store_its_call_again(chat, how):
    held = chat.sync([*TALK, *PAYMENT], CHAT)
    chat.rewind(4)

    based_on = held.version if how == "based_on" else None
    refused(chat, [*held.messages, user("More.")], "messages[5]", "a rewind has left", based_on=based_on)
    again = [*TALK, user("Pay."), answer("Paid.")]
    assert chat.sync(again, CHAT).messages == again


def test_two_tabs_may_get_the_same_answer(chat):
    held = chat.sync(TALK, CHAT)
    first, second = ([user(text), answer("Done.")] for text in "ab")
    chat.sync([*TALK, *first], CHAT)

    for _ in range(2):
        assert chat.sync([*TALK, *second], CHAT, based_on=held.version).messages == [*TALK, *first, *second]


@pytest.mark.parametrize("kept", [0, 2])
def test_a_branch_keeps_the_summary_that_its_list_holds(chat, kept):
    chat.sync([user("Hello."), answer("Hi."), *TALK], CHAT)
    chat.compact("They said hello.", keep_last_turns=2)
    held = chat.sync([], CHAT)

    edited = [*held.messages[: 1 + kept], user("Other.")]
    assert chat.sync(edited, CHAT, based_on=held.version).messages == edited


def test_only_a_stated_version_lets_a_branch_cut_off_a_finished_call(chat):
    held = chat.sync([*TALK, *PAYMENT], CHAT)
    edited = [*TALK[:2], user("Other."), TALK[3], *PAYMENT]

    with chat.turn() as turn:
        refused(turn, edited, "messages[2]", "a tool that has run")

    assert chat.sync(edited[:3], CHAT, based_on=held.version).messages == edited[:3]


def test_a_version_that_the_conversation_has_not_reached_is_refused(chat):
    chat.sync(TALK, CHAT)

    refused(chat, [*TALK, user()], "based_on is 99", based_on=99)


# Without based_on, nothing leaves the transcript


@pytest.mark.parametrize("new", [[user("Other.")], [*TALK[:2], user("Other.")], [TALK[0], TALK[3], user("Other.")]])
def test_what_a_list_lacks_is_restored_and_its_end_is_new(chat, new):
    chat.sync(TALK, CHAT)

    assert chat.sync(new, CHAT).messages == chat.sync(new, CHAT).messages == [*TALK, user("Other.")]


@pytest.mark.parametrize(
    ("messages", "index"),
    [
        ([*TALK[:2], user("Other."), TALK[3]], 2),
        ([TALK[0], user("Between."), *TALK[1:]], 1),
        ([user("Another talk."), answer("Another answer.")], 1),
    ],
    ids=["changed", "inserted", "shares nothing"],
)
def test_any_other_list_is_refused_with_the_message_and_both_remedies(any_store, messages, index):
    chat = any_store.conversation("c")
    chat.sync(TALK, CHAT)

    refused(chat, messages, f"messages[{index}]", "based_on", "rewind")

    chat.rewind(0)
    assert chat.sync(messages, CHAT).messages == messages


def test_a_stored_call_does_not_pass_for_a_new_one_in_a_list_that_is_out_of_order(chat):
    chat.sync([*TALK[:2], *PAYMENT, user("yes")], CHAT)

    refused(chat, [*TALK[:2], user("yes"), *PAYMENT[1:]], "messages[3]", "stored already")


def test_a_system_message_can_change_back_and_forth(chat):
    for text in ("Sell.", "Help.", "Sell."):
        messages = [{"role": "system", "content": text}, *TALK]
        assert chat.sync(messages, CHAT).messages == messages


def test_an_output_can_be_changed_in_another_format_than_its_own(store, chat):
    chat.append(PAYMENT, CHAT)
    changed = in_format(store, [*PAYMENT[:2], output("pay", "[cut]"), PAYMENT[3]], "anthropic")

    assert chat.sync(changed, "anthropic").messages == changed
    assert chat.transcript(CHAT).messages[2] == output("pay", "[cut]")


def test_a_job_that_waits_to_be_delivered_again_outlasts_a_new_message(chat):
    key = chat.append([user(), calls("a")], CHAT, detached=["a"]).detached[0].key
    with suppress(RuntimeError), chat.job(key, resumable_for=600):
        raise RuntimeError

    chat.sync([*chat.sync([], CHAT).messages, user("Well?")], CHAT)

    assert chat.call(key).state == "detached"


# What turnlog wrote is never new


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize(("format", "profile"), [(n, p) for n, f in FORMATS.items() for p in (None, *f.profiles)])
def test_a_transcript_in_any_format_is_known_whole(store, chat, source, format, profile):
    chat.append(SAMPLES[source], source)
    (more,) = in_format(store, [user("More.")], format)
    held = chat.sync([], format, profile=profile)

    assert chat.sync(held.messages, format, profile=profile).version == held.version
    assert chat.sync([*held.messages, more], format, profile=profile).version == held.version + 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("aborted", [False, True])
def test_the_stand_in_of_a_background_call_is_not_its_output(chat, format, aborted):
    key = chat.append([user(), calls("a")], CHAT, detached=["a"]).detached[0].key
    if aborted:
        chat.abort(key, "cancelled")
    held = chat.sync([], format)

    assert chat.sync(held.messages, format).version == held.version
    assert chat.record_output(key, "The report.").status == ("late" if aborted else "recorded")
    assert "The report." in str(chat.sync(held.messages, format).messages)


# Messages are compared by all that they say


def recording(data):
    return user([{"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}])


def held_file(id):
    return user([{"type": "file", "file": {"file_id": id}}])


@pytest.mark.parametrize("message", [recording, held_file])
def test_another_file_in_an_old_ones_place_is_another_message(chat, message):
    held = chat.sync([message("AAAA"), answer()], CHAT)

    refused(chat, [message("BBBB"), answer()], "messages[0]")

    assert chat.sync([message("BBBB")], CHAT, based_on=held.version).messages == [message("BBBB")]


def test_an_item_that_turnlog_does_not_know_is_stored(chat):
    settings = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    chat.sync(TALK, RESPONSES)

    assert chat.sync([*TALK, settings], RESPONSES).messages == [*TALK, settings]


def test_a_background_result_that_came_among_its_responses_outputs_is_known(chat):
    chat.append([user(), calls("job", "a"), output("job", "Finished."), output("a"), answer()], CHAT, detached=["job"])
    held = chat.sync([], CHAT)

    assert chat.sync(held.messages, CHAT).version == held.version


def test_indentation_counts_and_white_space_around_a_message_does_not(chat):
    held = chat.sync([user("if x:\n  a\nb"), answer(" Fine.\n")], CHAT)
    assert chat.sync([held.messages[0], answer("Fine.")], CHAT).version == held.version

    edited = [user("if x:\n  a\n  b")]
    assert chat.sync(edited, CHAT, based_on=held.version).messages == edited


def test_the_same_word_from_another_person_is_another_message(chat):
    ann, bob = (user("Yes.") | {"name": name} for name in ("ann", "bob"))
    chat.sync([ann], CHAT)
    assert chat.sync([bob], CHAT).messages == chat.sync([user("Yes."), user("Yes.")], CHAT).messages == [ann, bob]


def test_white_space_within_arguments_counts(chat):
    chat.sync([user(), calls("a", arguments='{"to": "a b"}'), output("a"), answer()], CHAT)

    assert chat.sync([user(), calls("a", arguments='{ "to":"a b" }'), output("a")], CHAT).epoch == 0
    refused(chat, [user(), calls("a", arguments='{"to": "ab"}'), output("a"), answer()], "messages[1]")


# Stale lists and windows


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("format", FORMATS)
def test_a_list_that_stops_inside_a_run_of_responses_is_stale(store, chat, source, format):
    chat.append(in_format(store, [user("Pay."), answer("One moment.")], source), source)
    held = chat.sync([], format)
    chat.append(in_format(store, PAYMENT, source)[1:], source)
    version = chat.info().version

    for based_on in (None, held.version):
        after = chat.sync(held.messages, format, based_on=based_on)
        assert after.version == version and "CHARGED" in str(after.messages)


@pytest.mark.parametrize("start", [5, 6, 7])
def test_a_window_is_matched_at_its_latest_place(chat, start):
    talk = [user("Hi."), answer("Hello."), user("Cancel it."), answer("Sure?"), user("yes"), answer("Done.")]
    talk += [user("Cancel it."), answer("Sure?")]
    chat.sync(talk, CHAT)

    for _ in range(2):
        assert chat.sync([*talk[start:], user("yes")], CHAT).messages == [*talk, user("yes")]


def test_turns_that_differ_only_in_their_results_are_told_apart(chat):
    def rolls(*results):
        return [each for n in results for each in (user("Roll."), calls("call_0"), output("call_0", n), answer())]

    def stored(messages):
        return [message["content"] for message in chat.sync(messages, CHAT).messages if message["role"] == "tool"]

    assert stored(rolls(*"123")) == stored(rolls("3")) == [*"123"]
    assert stored(rolls(*"34")) == [*"1234"]
    refused(chat, rolls("5"), "messages[1]", "another result")
    assert stored(rolls(*"1634")) == [*"1634"]


# What was removed does not come back


def in_a_late_output(chat):
    chat.append([user(), calls("a")], CHAT)
    chat.abort("a", "cancelled")
    chat.record_output("a", f"card {CARD}")
    chat.append([answer()], CHAT)


HOLDERS = {
    "text": lambda chat: chat.append([user(f"card {CARD}"), answer()], CHAT),
    "all of a text": lambda chat: chat.append([user(CARD), answer()], CHAT),
    "the last answer": lambda chat: chat.append([user(), answer(CARD)], CHAT),
    "system text": lambda chat: chat.append([{"role": "system", "content": f"Card {CARD}"}, *TALK], CHAT),
    "output": lambda chat: chat.append([user(), calls("a"), output("a", f'{{"card": {CARD}}}'), answer()], CHAT),
    "arguments": lambda chat: chat.append([user(), calls("a", arguments=f'{{"n": {CARD}}}'), output("a")], CHAT),
    "summary": lambda chat: (chat.append(TALK, CHAT), chat.compact(f"card {CARD}")),
    "late output": in_a_late_output,
    "one of two in a row": lambda chat: chat.append([user(f"card\n{CARD}"), user("Hello?"), answer()], CHAT),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("replacement", ["[redacted]", "***"])
@pytest.mark.parametrize("where", HOLDERS)
def test_a_list_from_before_a_redaction_goes_on_without_the_text(store, chat, where, replacement, format):
    HOLDERS[where](chat)
    held, more = chat.sync([], format), in_format(store, [user("More.")], format)
    chat.redact([CARD], replacement)
    version = chat.info().version

    assert chat.sync([*held.messages, *more], format, based_on=held.version).version == version + 1
    assert chat.sync([*held.messages, *more], format).version == version + 1
    assert CARD not in str(chat.events())


def test_a_list_from_before_a_redaction_cannot_branch(chat):
    held = chat.sync([*TALK[:2], user(f"card {CARD}"), answer()], CHAT)
    chat.redact([CARD], "***")
    edited = [user("Other."), *held.messages[1:]]

    refused(chat, edited, "redacted", based_on=held.version)
    refused(chat, edited, "messages[0]")
    with chat.turn() as turn:
        refused(turn, edited, "redacted")

    fresh = chat.sync([], CHAT)
    assert chat.sync([*TALK[:2], user("New card.")], CHAT, based_on=fresh.version).messages[-1] == user("New card.")


@pytest.mark.parametrize("remove", [lambda chat: chat.redact([CARD], "*"), lambda chat: chat.withhold({3: None})])
def test_a_list_from_an_abandoned_branch_does_not_bring_back_what_was_removed_there(chat, remove):
    held = chat.sync([*TALK[:2], user(CARD), answer("Noted.")], CHAT).messages
    remove(chat)
    chat.rewind(2)

    refused(chat, [*held, user("More.")], "messages[2]", "based_on")


def test_removed_text_is_known_in_the_middle_of_a_message_that_a_format_has_joined(chat):
    chat.append([*TALK[:2], user("First."), user(f"It is {CARD}."), answer("Noted.")], CHAT)
    held = chat.transcript("bedrock").messages
    chat.redact([CARD])
    chat.rewind(3)

    assert len(held) == 4
    refused(chat, held, "messages[2]", format="bedrock")


def test_a_list_that_claims_to_be_newer_than_it_is_does_not_undo_a_redaction(chat):
    own = [*TALK[:2], user(CARD), answer("Noted.")]
    chat.sync(own, CHAT)
    chat.redact([CARD])
    newer = chat.sync([*own, user("More.")], CHAT)

    refused(chat, [*own, user("More."), answer("Yes.")], "messages[2]", "withhold", based_on=newer.version)


@pytest.mark.parametrize("erase", [False, True])
def test_a_loops_own_list_does_not_bring_back_what_its_turn_has_withheld(chat, erase):
    own = [*TALK[:2], user("Rude.")]
    with chat.turn() as turn:
        turn.withhold({turn.sync(own, CHAT).version: None}, erase=erase)
        turn.transcript(CHAT)
        assert turn.sync([*own, user("Sorry.")], CHAT).messages == [*TALK[:2], user("Sorry.")]


@pytest.mark.parametrize("erase", [False, True])
def test_a_withheld_message_may_be_said_again_in_a_later_turn(chat, erase):
    chat.sync(TALK, CHAT)
    chat.withhold({3: None, 4: None}, erase=erase)
    with chat.turn() as turn:
        assert turn.sync([*turn.sync([], CHAT).messages, TALK[2]], CHAT).messages == TALK[:3]


@pytest.mark.parametrize("erase", [False, True])
def test_a_live_message_is_not_taken_for_a_withheld_one_that_reads_the_same(chat, erase):
    same = answer("[redacted]")
    chat.append([user("One."), same], CHAT)
    chat.withhold({2: None}, erase=erase)
    chat.append([same, *TALK[2:]], CHAT)
    held = chat.sync([], CHAT)

    assert chat.sync(held.messages, CHAT, based_on=held.version).version == held.version


def test_a_redacted_system_message_changes_only_for_a_caller_who_has_read_it(chat):
    def prompted(text):
        return [{"role": "system", "content": text}, *TALK]

    chat.sync(prompted(f"Card {CARD}"), CHAT)
    chat.redact([CARD])
    refused(chat, prompted(f"Help the holder of {CARD}."), "messages[0]", "based_on")

    edited = prompted("Card [redacted] Give no refunds.")
    assert chat.sync(edited, CHAT, based_on=chat.info().version).messages == edited


def test_an_erased_answer_does_not_come_back_behind_an_edit(chat):
    chat.append([user("First."), user("Second."), user("Third."), answer("Rude.")], CHAT)
    chat.withhold({4: answer("No comment.")}, erase=True)

    refused(chat, [user("First."), user("Other."), user("Third."), answer("Rude.")], "messages[3]")


@pytest.mark.parametrize("shared", ["a notice", "a guess"])
def test_an_erased_conversation_is_known_whatever_its_successor_has_lost(chat, shared):
    def begin(text):
        with chat.turn(messages=[user(text)], format=CHAT):
            if shared == "a notice":
                chat.cancel()

    begin("Old.")
    old = [*chat.sync([], CHAT).messages, answer("The secret."), user("More.")]
    chat.erase()
    begin("New.")
    if shared == "a guess":
        chat.redact(["New."])

    refused(chat, old[shared == "a notice" :], "was erased", error=turnlog.UnknownConversation)


def test_a_redaction_is_not_taken_for_an_erasure(chat):
    chat.append([user(CARD)], CHAT)
    chat.redact([CARD])
    chat.rewind(0)

    greeted = [answer("Welcome."), user("Hello.")]
    assert chat.sync(greeted, CHAT, based_on=chat.info().version).messages == greeted


def test_a_last_message_that_could_be_the_erased_one_is_refused_unless_the_list_is_newer(chat):
    chat.sync([*TALK[:2], user("Rude.")], CHAT)
    chat.withhold({3: None}, erase=True)

    refused(chat, [*TALK[:2], user("Rude.")], "messages[2]", "based_on")

    assert chat.sync([*TALK[:2], user("Kind.")], CHAT, based_on=chat.info().version).messages[-1] == user("Kind.")


def test_an_erased_conversation_takes_new_input_and_not_its_past(chat):
    chat.sync(TALK, CHAT)
    chat.erase()

    refused(chat, [*TALK, user()], "messages[1]", "erased", error=turnlog.UnknownConversation)
    with chat.turn() as turn:
        refused(turn, [*TALK, user()], "messages[1]", "erased", error=turnlog.UnknownConversation)

    assert chat.sync([user("Hello.")], CHAT).messages == [user("Hello.")]


# A provider's compaction


def compaction(data):
    return {"type": "compaction", "encrypted_content": data}


@pytest.mark.parametrize("states_version", [False, True])
@pytest.mark.parametrize(
    "compacted",
    [[compaction("new")], [TALK[0], TALK[2], compaction("new")], [compaction("new"), *TALK[2:]]],
    ids=["alone", "after the user's messages", "before the last turn"],
)
def test_a_providers_compaction_is_stored_in_its_place_and_deletes_nothing(chat, compacted, states_version):
    held = chat.sync([*TALK[:2], compaction("old"), *TALK[2:]], RESPONSES)
    given = [*compacted, user("More.")]

    after = chat.sync(given, RESPONSES, based_on=held.version if states_version else None)

    end = given[given.index(compaction("new")) :]
    assert after.messages[-len(end) :] == end and chat.sync(given, RESPONSES).version == after.version
    assert chat.transcript(CHAT).messages == [*TALK, user("More.")]
