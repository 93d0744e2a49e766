"""An erased id that has started afresh, and opens with the same words as before."""

from contextlib import nullcontext

import pytest

import turnlog
from tests.history_sync.test_rules import in_format, refused
from tests.support.chat import CHAT, answer, calls, output, user
from turnlog.formats import FORMATS

OPENING = [{"role": "system", "content": "Be kind."}, user("Hi."), answer("How can I help?")]
PAST = [user("My secret."), answer("I will keep it.")]
LOOKUP = [user("Hi."), calls("who"), output("who", "Ann")]


@pytest.fixture
def chat(db):
    with db.connect() as store:
        chat = store.conversation("c")
        chat.append([*OPENING, *PAST], CHAT)
        chat.erase()
        yield chat


def is_refused(chat, messages, **options):
    refused(chat, messages, "was erased", "append", error=turnlog.UnknownConversation, **options)


@pytest.mark.parametrize("in_a_turn", [False, True])
@pytest.mark.parametrize(
    ("new", "old"),
    [
        (OPENING, [*OPENING, *PAST]),
        (OPENING, [*OPENING, *PAST, user("And now?")]),
        (OPENING, [*OPENING, answer("And your secret?")]),
        (OPENING[:2], [*OPENING, *PAST]),
        (OPENING[:2], [*OPENING[:2], *PAST]),
        (OPENING, [*OPENING[:2], PAST[1]]),
        ([*OPENING, user("Yes.")], [*OPENING, *PAST]),
        ([*OPENING, user("Yes.")], [user("Yes."), PAST[1]]),
        (LOOKUP[:1], [*LOOKUP, answer("Hello, Ann.")]),
        ([*LOOKUP[:2], output("who", "Nobody")], LOOKUP),
        (OPENING, [output("who", "Ann"), user("And now?")]),
        (OPENING[:2], [*OPENING[:2], PAST[1], user("And now?")]),
        (LOOKUP[:1], LOOKUP),
    ],
    ids=[
        "an exchange",
        "an exchange and input",
        "a second answer",
        "an answer and an exchange",
        "an exchange behind unanswered input",
        "another answer",
        "an exchange in the place of new input",
        "a window that begins with the same word",
        "two responses",
        "another result",
        "a result alone",
        "an answer to the same words",
        "a call for the same words",
    ],
)
def test_an_old_list_adds_nothing_behind_a_shared_opening(chat, new, old, in_a_turn):
    chat.append(new, CHAT, expected_version=0)
    with chat.turn() if in_a_turn else nullcontext(chat) as writer:
        is_refused(writer, old)


@pytest.mark.parametrize("based_on", [0, 3])
def test_a_version_that_the_erased_conversation_had_too_vouches_for_nothing(chat, based_on):
    chat.append(OPENING, CHAT, expected_version=0)
    is_refused(chat, [*OPENING, *PAST, user("And now?")], based_on=based_on)


def test_a_history_that_is_stored_on_purpose_can_be_sent_again(chat):
    for _ in range(2):
        assert chat.sync([*OPENING, *PAST], CHAT, based_on=0).messages == [*OPENING, *PAST]


def test_an_old_compaction_is_refused(chat):
    chat.append(OPENING, "openai-responses", expected_version=0)
    is_refused(chat, [*OPENING, {"type": "compaction", "encrypted_content": "old"}], format="openai-responses")


@pytest.mark.parametrize("old", [[*OPENING, *PAST], [*OPENING, PAST[0], answer("Gladly.")]])
def test_a_version_of_the_erased_conversation_does_not_make_its_list_a_branch(chat, old):
    chat.append([*OPENING, user("Something new."), answer("Gladly.")], CHAT, expected_version=0)
    is_refused(chat, [*old, user("And now?")], based_on=5)


@pytest.mark.parametrize("format", FORMATS)
def test_a_turn_that_syncs_before_each_request_goes_on(db, chat, format):
    talk = [*LOOKUP, calls("a", "b"), output("a"), output("b"), answer("Hello."), user("More."), answer(), user("Bye.")]
    with db.connect() as store, chat.turn() as turn:
        for end in (1, 3, 6, 8, 10):
            held = in_format(store, talk[:end], format)
            assert turn.sync(held, format).messages == held
    assert chat.sync(held, format).version == chat.info().version


def test_a_new_exchange_is_appended_until_the_version_has_passed_the_erased_conversations(chat):
    held, new = [*OPENING, user("Something new."), answer("Gladly.")], [user("More."), answer("Here.")]
    chat.append(held, CHAT, expected_version=0)
    is_refused(chat, [*held, *new], based_on=5)
    version = chat.append([user("Thanks.")], CHAT).version
    held += [user("Thanks."), answer("Welcome."), *new]
    assert chat.sync(held, CHAT, based_on=version).messages == held


def test_input_can_be_edited_under_a_reused_id(chat):
    version = chat.append([*OPENING, user("One."), answer("1")], CHAT, expected_version=0).version
    assert chat.sync([*OPENING, user("Two.")], CHAT, based_on=version).messages == [*OPENING, user("Two.")]
