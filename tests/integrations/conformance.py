"""What every integration does, with its framework's own memory of the history. A suite imports these tests.

Its fixture `app` gives an `App`. The framework and its OpenAI client are real, and the model is a mock on loopback.
"""

import json
import threading

import pytest

import turnlog
import turnlog.integrations
from tests.formats.wire import png
from tests.support.chat import CHAT, calls, user
from tests.support.mock_model import MockModel
from turnlog.client.embedded import Embedded

CARD = "4111111111111111"
DONE = {"role": "assistant", "content": "Done."}


class App:
    id = "ticket"
    operations: int  # that a run with two parallel tools sends to the store. Over HTTP each is a request
    claims = True  # each call, before its tool runs
    has_steps = False  # it takes the lease for each step, which tools share only while they overlap

    def __init__(self, store, model):
        self.store, self.model, self.chat, self.charged = store, model, store.conversation(self.id), 0
        self.in_tool = lambda: None

        def charge() -> str:
            """Charge the card."""
            self.charged += 1
            self.in_tool()
            return f"charged {self.charged} {'.' * 99} in full"

        self.forget = lambda: self.build(charge)  # the framework begins again, with nothing in its memory
        self.forget()

    def build(self, charge):
        raise NotImplementedError

    async def send(self, text, image=None):
        """Run the agent on a user's message. `image` is a PNG in base64."""
        raise NotImplementedError

    def remember(self):
        """Give a function that puts the framework's memory back to what it is now."""
        raise NotImplementedError

    def memory(self):
        """The history that the framework would begin its next run with."""
        raise NotImplementedError

    def redact_in_run(self, texts):
        return turnlog.integrations.redact(self.chat, texts)

    @property
    def request(self):
        return json.dumps(self.model.body)

    @property
    def stored(self):
        return repr([self.store.conversation(each.id).events() for each in self.store.conversations().conversations])

    def in_next_request(self, act):
        """Do something once the model has the next request, before it answers."""
        acts = [act]

        class Answered(list):
            def append(self, history):
                super().append(history)
                if acts:
                    acts.pop()()

        self.model.answered = Answered()


@pytest.fixture
def model():
    with MockModel() as running:
        yield running


async def test_a_run_asks_the_store_no_more_than_it_must(app, monkeypatch):
    await app.send("call charge charge")
    sent, run, both = [], Embedded.run, threading.Barrier(2 if app.has_steps else 1, timeout=30)
    app.in_tool = both.wait

    def counted(backend, operation, *request):
        if not operation.urgent:  # a heartbeat
            sent.append(operation.name)
        return run(backend, operation, *request)

    monkeypatch.setattr(Embedded, "run", counted)
    await app.send("call charge charge")

    assert app.charged == 4 and len(sent) == app.operations, sent


@pytest.mark.parametrize("during", ["tool", "request"])
async def test_a_run_whose_turn_is_taken_away_does_nothing_more(app, during):
    def take_over():
        with app.chat.turn(on_busy="interrupt"):
            pass

    app.in_next_request(take_over) if during == "request" else setattr(app, "in_tool", take_over)

    assert isinstance(await outcome(app.send("call charge")), turnlog.TurnEnded)

    assert len(app.model.answered) == 1 and app.charged == (during == "tool" or not app.claims)


async def test_a_background_call_keeps_its_real_result(app):
    await app.send("Hello.")
    key = app.chat.append([user("A report, please."), calls("report")], CHAT, detached=["report"]).detached[0].key
    with app.chat.job(key) as job:
        await app.send("How far is it?")
        await app.send("And now?")
        job.finish("THE REPORT")

    await app.send("Done?")

    assert app.chat.call(key).state == "answered" and app.request.count("THE REPORT") == 1


@pytest.mark.parametrize("replacement", ["[redacted]", "***"])
async def test_redacted_text_reaches_neither_the_model_nor_the_log_again(app, replacement):
    await app.send(f"My card is {CARD}.")
    await app.send("call charge")
    app.chat.redact([CARD, "in full"], replacement)

    for text in ("call charge", "Thanks."):
        await app.send(text)

    assert CARD not in repr(app.model.answered[3:]) + repr(app.chat.events())
    assert app.model.heard(f"My card is {replacement}.") == 1 and app.request.count("in full") == 1


@pytest.mark.parametrize("erase", [False, True])
async def test_a_withheld_message_stays_out(app, erase):
    await app.send("Hello.")
    await app.send("Something rude.")
    rude = next(event.version for event in app.chat.events() if "rude" in repr(event.data))
    app.chat.withhold({rude: None}, erase=erase)

    await app.send("Sorry.")

    assert "rude" not in app.request + repr(app.chat.transcript(CHAT).messages) and app.model.heard("Sorry.") == 1


@pytest.mark.parametrize("rewinds", [False, True])
async def test_an_erased_message_gives_way_to_its_replacement(app, rewinds):
    await app.send("Hello.")
    version = app.chat.info().version
    await app.send(f"My card is {CARD}.")
    card = next(event.version for event in app.chat.events() if CARD in repr(event.data))
    app.chat.withhold({card: user("A card.")}, erase=True)
    if rewinds:
        app.chat.rewind(version)

    await app.send("Thanks.")

    assert CARD not in app.request + repr(app.chat.events()) and app.model.heard("A card.") == (not rewinds)


async def test_a_summary_and_a_shortened_output_reach_the_model(app):
    for text in ("The first.", "call charge", "The last."):
        await app.send(text)
    app.chat.shorten(20)
    app.chat.compact("They said hello.", keep_last_turns=2)

    for text in ("More.", "Still more."):
        await app.send(text)
        assert "The first." not in app.request and "in full" not in app.request
        assert app.model.heard("They said hello.") == app.request.count("charged 1") == app.model.heard(text) == 1


async def test_a_rewind_reaches_the_model(app):
    await app.send("The first.")
    version = app.chat.info().version
    await app.send("call charge")
    app.chat.rewind(version)

    for text in ("Instead.", "More."):
        await app.send(text)
        assert "charged" not in app.request and app.model.heard("The first.") == app.model.heard(text) == 1
    assert len(app.store.calls().calls) == app.charged == 1


async def test_a_stale_history_does_not_undo_a_charge(app):
    await app.send("Hello.")
    go_back = app.remember()
    await app.send("call charge")
    go_back()

    await app.send("Did it work?")

    assert app.request.count("charged 1") == 1 and "charged 1" in repr(app.chat.transcript(CHAT).messages)
    assert app.charged == app.model.heard("Did it work?") == 1


async def fails(app, *message):
    app.model.down = True
    with pytest.raises(Exception, match=r"down|failed"):
        await app.send(*message)
    app.model.down = False


async def test_a_retry_is_stored_and_heard_once(app):
    await app.send("Hello.")
    await fails(app, "call charge")

    await app.send("call charge")

    assert app.model.heard("call charge") == repr(app.chat.transcript(CHAT).messages).count("call charge") == 1
    assert app.charged == 1 and app.model.only_grew()


async def test_the_same_words_with_another_file_are_no_retry(app):
    first, second = png(1, 1), png(2, 2)
    await fails(app, "Look.", first)

    await app.send("Look.", second)

    stored = repr(app.chat.transcript(CHAT).messages)
    assert first in stored and second in stored and second in app.request


async def outcome(sending):
    """The error of turnlog's that a run ends with, if any."""
    try:
        await sending
    except (turnlog.TurnlogError, RuntimeError) as error:  # ADK wraps it
        return error if isinstance(error, turnlog.TurnlogError) else error.__cause__
    return None


@pytest.mark.parametrize("past", ["answered", "unanswered", "appended"])
@pytest.mark.parametrize("since", [[], [user("Anyone there?")], [user("Hello again."), DONE]], ids=len)
async def test_an_erased_conversation_does_not_come_back(app, past, since):
    if past == "appended":  # the framework knows such a message by its version, which the next conversation has too
        app.chat.append([user(f"My card is {CARD}.")], CHAT)
        await app.send("Hello.")
    else:
        await (fails(app, f"My card is {CARD}.") if past == "unanswered" else app.send(f"My card is {CARD}."))
    app.chat.erase()
    app.model.answered.clear()
    for message in since:
        app.chat.append([message], CHAT)

    for text in ("Hello again.", "Are you there?"):
        error = await outcome(app.send(text))
        assert error is None or (isinstance(error, turnlog.UnknownConversation) and "was erased" in str(error))

    assert CARD not in repr(app.model.answered) + app.stored


@pytest.mark.parametrize("opening", ["answered", "unanswered", "appended"])
async def test_an_erased_history_does_not_come_back_behind_the_same_opening(app, opening):
    await app.send("Hello.")
    same = app.chat.transcript(CHAT).messages
    await app.send(f"My card is {CARD}.")
    put_back = app.remember()
    app.chat.erase()
    app.forget()
    if opening == "appended":
        app.chat.append(same, CHAT, expected_version=0)
    else:
        await (app.send("Hello.") if opening == "answered" else fails(app, "Hello."))
    put_back()
    app.model.answered.clear()

    error = await outcome(app.send("Are you there?"))

    assert error is None or (isinstance(error, turnlog.UnknownConversation) and "was erased" in str(error))
    assert CARD not in repr(app.model.answered) + app.stored


async def test_an_erased_id_can_be_used_afresh(app):
    await app.send(f"My card is {CARD}.")
    app.chat.erase()
    assert not app.store.conversations().conversations
    app.forget()

    for text in ("call charge", "Thanks."):
        await app.send(text)

    assert app.charged == app.model.heard("call charge") == 1 and CARD not in app.request + app.stored


@pytest.mark.parametrize("during", ["tool", "request"])
@pytest.mark.parametrize("is_used_again", [False, True])
async def test_a_run_in_flight_stores_nothing_after_an_erasure(app, during, is_used_again):
    def erase():
        app.chat.erase()
        app.model.answered.clear()
        if is_used_again:
            app.chat.append([user("Anyone there?")], CHAT)

    await app.send(f"My card is {CARD}.")
    app.in_next_request(erase) if during == "request" else setattr(app, "in_tool", erase)

    assert isinstance(await outcome(app.send("call charge")), turnlog.NotFound | turnlog.TurnEnded)

    assert not app.model.answered and not any(word in app.stored for word in (CARD, "charge"))
    assert [each.id for each in app.store.conversations().conversations] == [app.id] * is_used_again


async def test_a_redaction_from_outside_stops_a_run_before_its_next_request(app):
    await app.send(f"My card is {CARD}.")
    app.in_tool = lambda: app.chat.redact([CARD])

    error = await outcome(app.send("call charge"))

    assert isinstance(error, turnlog.TurnEnded) and "redacted" in str(error) and len(app.model.answered) == 2
    await app.send("Thanks.")
    assert CARD not in app.request + app.stored + app.memory()
    assert app.request.count("charged 1") == len(app.store.calls().calls)  # a loop of one's own stores no call ahead


async def test_an_answer_that_a_redaction_overtakes_is_never_stored(app):
    app.in_next_request(lambda: app.chat.redact(["Done"]))

    error = await outcome(app.send("Say Done."))

    assert isinstance(error, turnlog.TurnEnded) and "redacted" in str(error) and "Done" not in app.stored
    await app.send("Thanks.")
    assert "Done" not in app.request and app.stored.count("Say Done") == 0


async def test_a_tool_redacts_and_its_run_goes_on(app):
    await app.send(f"My card is {CARD}.")
    await app.send("call charge")
    app.in_tool = lambda: app.redact_in_run([CARD, "charged 1"])

    await app.send("call charge")

    assert app.model.heard("My card is [redacted].") == app.request.count("charged 2") == 1
    assert not any(text in app.request + app.stored + app.memory() for text in (CARD, "charged 1"))


async def test_a_fork_loses_its_copied_part_in_the_framework_too(app):
    source = app.store.conversation("ann's")
    source.update(owner="ann")
    source.append([user(f"My card is {CARD}."), DONE], CHAT)
    source.fork(app.id)
    app.chat.update(owner="bob")
    app.forget()
    await app.send("call charge")
    app.store.erase(owner="ann")

    await app.send("Thanks.")

    assert CARD not in app.request + app.stored + app.memory() and app.request.count("charged 1") == 1


@pytest.mark.parametrize("is_act", [True, False])
async def test_a_rewind_hides_a_plain_call_and_no_act(app, is_act):
    await app.send("Hello.")
    version = app.chat.info().version
    await app.send("call charge")
    if is_act:
        app.chat.report_attempt(app.store.calls().calls[0].key, effect="money.sent")
    assert [call.is_act for call in app.chat.rewind(version).left_behind] == [is_act]

    for text in ("Again.", "Thanks."):
        await app.send(text)
        assert app.request.count("[Earlier action]") == app.request.count("charged 1") == is_act

    app.chat.redact(["in full"])
    await app.send("Bye.")
    assert "in full" not in app.request and app.request.count("[Earlier action]") == is_act
    said = [message.text for message in app.chat.messages().messages if message.role == "user"]
    assert said == ["Hello.", "Again.", "Thanks.", "Bye."]
