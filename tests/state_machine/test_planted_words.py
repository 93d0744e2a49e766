"""Families of conversations, with a word of its own in every field that holds content, under every kind of removal.

After each removal, a word that should be gone is in no byte, no route's answer and no request to a model, and every
other word is still where it was. TURNLOG_TEST_EXAMPLES sets the number of sequences.
"""

import asyncio
import copy
import os
import re
import secrets
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import count

import pytest
from fastapi.testclient import TestClient
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import turnlog
from tests.conftest import Db
from tests.formats import wire
from tests.state_machine.family import Chat, Family, Step
from tests.support.chat import CHAT, answer, calls, user
from tests.support.commands import turnlog as command
from tests.support.traces import stored_bytes
from tests.support.workers import AGENT, take
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.domain import events as ev
from turnlog.domain.content import fields_of
from turnlog.runner import Runner, ScriptedProvider
from turnlog.services.maintenance import integrity
from turnlog.services.operations import turns, work
from turnlog.services.operations.base import CONVERSATION, OPERATIONS, Address
from turnlog.services.removal.retention import purge
from turnlog.services.repair.reaper import Reaper

EXAMPLES = int(os.environ.get("TURNLOG_TEST_EXAMPLES", 3))
WORD = re.compile(r"zq[0-9]+qz")
DAY = 86_400
ONE_MESSAGE = {"said": 0, "taken up": 1}  # the steps of one message, with how many events follow it
# Only turnlog writes these: what it found in an import, and why it replaced a message.
UNPLANTED = {"HistoryImported.source", "HistoryImported.findings", "MessagesReplaced.detail", "Redacted.replacement"}
MUST_HAPPEN = {
    "cut",
    "past an erased link",
    "namesake",
    "moved",
    "purged",
    "ended a turn",
    "refused",
    "completed",
    "expired",
    "erased what was taken up",
} | {f"{name}.{field}" for name, type in ev.EVENT_TYPES.items() for field in fields_of(type).content} - UNPLANTED

picks = st.integers(0, 30)
people = st.sampled_from(["ann", "bob", "cy"])
formats = st.sampled_from(wire.FORMATS)
has_chats = precondition(lambda self: self.family.living)


class Removals(RuleBasedStateMachine):
    def __init__(self, new_db, clock, seen):
        super().__init__()
        self.new_db, self.clock, self.seen = new_db, clock, seen
        self.family, self.planted, self.numbers, self.opened = Family(), set(), count(), ExitStack()
        self.open(new_db())

    def open(self, db):
        """The server has caches of its own, which each look at the routes fills."""
        self.opened.close()
        self.checked = {}  # by each conversation, its version and its words at the last look
        self.db, self.store = db, self.opened.enter_context(db.connect(clock=self.clock))
        app = create_app(Settings(no_reaper=True), db.open_engine(clock=self.clock))
        self.http = self.opened.enter_context(TestClient(app, "http://localhost", client=("127.0.0.1", 1)))

    def teardown(self):
        with self.opened:
            for chat in self.family.living:
                assert integrity.verify(self.store._backend.engine, f"default/{chat.id}") == []

    def pick(self, number):
        living = self.family.living
        return living[-1 - number % len(living)]

    def free_id(self):
        """An id is used again as soon as it is free."""
        id = next(id for n in count() if (id := f"c{n}") not in {chat.id for chat in self.family.living})
        self.seen |= {"namesake" for chat in self.family.chats if chat.id == id}
        return id

    def word(self):
        self.planted.add(word := f"zq{next(self.numbers)}qz")
        self.fresh.add(word)
        return word

    def step(self, chat, kind, write):
        self.fresh, handle = set(), self.store.conversation(chat.id)
        write(handle)
        chat.steps.append(Step(kind, self.fresh, handle.info().version, chat.owner, chat))

    @initialize(format=formats, has_an_agent=st.booleans())
    def a_family_begins(self, format, has_an_agent):
        self.a_chat_begins("ann", False, format)
        self.an_agent_is_asked(0, format, True) if has_an_agent else self.a_tool_is_used(0, format)
        self.someone_forks(0, 0, "bob")

    @rule(owner=st.none() | people, is_imported=st.booleans(), format=formats)
    def a_chat_begins(self, owner, is_imported, format):
        chat = self.family.add(Chat(self.free_id(), owner))

        def write(handle):
            if is_imported:
                history = [user(self.word()), calls("lost", arguments=f'"{self.word()}"'), user(self.word())]
                self.store.import_history(chat.id, history, CHAT, owner=owner, title=self.word())
            else:
                handle.append(wire.say(format, self.word()), format)
                handle.update(owner=owner)

        self.step(chat, "start", write)

    @has_chats
    @rule(pick=picks, owner=st.sampled_from([None, None, "ann", "bob"]))
    def a_child_begins(self, pick, owner):
        """It is given some of its parent's words."""
        parent = self.pick(pick)
        chat = self.family.add(Chat(self.free_id(), owner, parent=parent))

        def write(handle):
            handle.update(parent=parent.id, owner=owner)
            self.fresh.update(quoted := sorted(parent.words)[:2])
            handle.append([user(" ".join([self.word(), *quoted]))], CHAT)

        self.step(chat, "start", write)

    @has_chats
    @rule(pick=picks, back=st.sampled_from([0, 0, 1, 3]), owner=st.sampled_from([None, "", "ann", "bob", "cy"]))
    def someone_forks(self, pick, back, owner):
        source = self.pick(pick)
        steps = max(1, len(source.steps) - back)
        fork = self.family.fork(source, self.free_id(), steps)
        handle = self.store.conversation(source.id).fork(fork.id, at_version=source.steps[steps - 1].version)
        if owner is not None:
            fork.owner = handle.update(owner=owner).owner
        self.step(fork, "said", lambda handle: handle.append([user(self.word())], CHAT))

    @has_chats
    @rule(pick=picks, is_child=st.booleans(), back=st.integers(0, 1), owner=st.sampled_from([None, "", "bob"]))
    def a_link_in_the_middle_goes(self, pick, is_child, back, owner):
        """Single moves seldom line up into this."""
        top = self.pick(pick)
        self.a_child_begins(pick, None) if is_child else self.someone_forks(pick, 0, None)
        self.someone_forks(0, back, owner)
        self.a_chat_is_erased(1)
        self.someone_redacts(self.family.living[::-1].index(top), 0, False)

    @has_chats
    @rule(pick=picks, owner=people)
    def a_chat_changes_hands(self, pick, owner):
        chat = self.pick(pick)
        chat.owner = self.store.conversation(chat.id).update(owner=owner).owner

    @has_chats
    @rule(pick=picks, format=formats)
    def someone_speaks(self, pick, format):
        self.step(self.pick(pick), "said", lambda handle: handle.append(wire.say(format, self.word()), format))

    @has_chats
    @rule(pick=picks, format=formats)
    def a_tool_is_used(self, pick, format):
        word = self.word

        def write(handle):
            handle.update(title=word(), metadata={word(): word()})
            with handle.turn(messages=wire.say(format, word()), format=format) as turn:
                made = [wire.Call(id, "pay", {word(): [word()]}) for id in "abcd"]
                keyed = {"idempotency_key": secrets.token_hex(4)}
                a, b, c, d = (call.key for call in turn.append(wire.respond(format, *made), format, **keyed).open_calls)
                turn.report_attempt(a, outcome="error", error=word())
                turn.report_attempt(a, output={word(): word()}, effect=word(), effect_data={word(): word()})
                turn.abort(b, "cancelled", note=word())
                turn.abort(c, "cancelled")
                turn.record_output(d, word())
                turn.record_output(b, word())
                handle.settle(c, ran=True, output=word(), note=word())
                handle.settle(c, ran=False, note=word(), correct=True)
                texts = ("error", "partial_text", "finish_reason", "provider_response_id")
                turn.report_request("p", "m", raw_usage={word(): word()}, **{name: word() for name in texts})
                turn.report_recovery(word(), "recover", attempts=1, reason=word(), steps=[word()])
                last = turn.append(wire.answer(format, word()), format)
                turn.withhold({last.version: wire.answer(format, word())[0]})
                turn.publish(answer(WORD.findall(str(made))[0]))
            handle.annotate(last.message_ids[0], {word(): word()})
            built = [wire.Call("e", "build", {})]
            handle.append([*wire.say("anthropic", word()), *wire.respond("anthropic", *built)], "anthropic")
            for status in ({"status": "running"}, {}):
                result = {"type": "tool_result", "tool_use_id": "e", "content": word(), **status}
                handle.append([{"role": "user", "content": [result]}], "anthropic")

        self.step(self.pick(pick), "tool", write)

    @has_chats
    @rule(pick=picks, format=formats, leaves_one=st.booleans())
    def an_agent_is_asked(self, pick, format, leaves_one):
        chat, word = self.pick(pick), self.word

        def send(handle, messages, **options):
            keyed = {"idempotency_key": secrets.token_hex(4)}
            return handle.send(messages, format, agent=AGENT, context={word(): word()}, **keyed, **options)

        def take_up(handle):
            """The answer that is kept for its idempotency key repeats the context."""
            at = Address(chat.id, None, secrets.token_hex(4))
            return work.take_up(self.store._backend, at, agent=AGENT, resume_answered=True).turn.turn_id

        def work_off(handle):
            handle.withdraw(send(handle, wire.say(format, word())).id)
            send(handle, [])
            while turn := take(handle):
                turn.end()
            send(handle, [])
            turns.leave_turn(self.store._backend, Address(chat.id, take_up(handle)), error=word())
            self.clock.advance(1)
            turn = take(handle)
            send(handle, wire.say(format, word()), mode="steer")
            turn.append(wire.respond(format, wire.Call("f", "pay", {word(): word()})), format, waiting=["f"])
            handle.deny("f", word(), idempotency_key=secrets.token_hex(4))
            turn.give_up(word())
            take(handle).end()
            with handle.turn(agent=AGENT, context=[word()]):
                pass

        self.step(chat, "agent", work_off)
        if leaves_one:
            self.step(chat, "waiting", lambda handle: send(handle, wire.say(format, word())))

    @has_chats
    @rule(pick=picks, format=formats, forks=st.booleans(), is_erased=st.booleans())
    def a_message_is_taken_up(self, pick, format, forks, is_erased):
        """The log has it twice: as it was sent, and as it was appended."""
        chat = self.pick(pick)

        def write(handle):
            sent = handle.send(wire.say(format, self.word()), format, agent=AGENT, idempotency_key=secrets.token_hex(4))
            while sent.id in [one.id for one in handle.inbox()]:
                take(handle).end()

        self.step(chat, "taken up", write)
        if forks:
            self.someone_forks(pick, 0, None)
        if is_erased:
            self.erase_message(chat, len(chat.steps) - 1)

    @has_chats
    @rule(pick=picks)
    def someone_compacts(self, pick):
        self.someone_speaks(pick, CHAT)

        def write(handle):
            if handle.info().version == handle.compact(self.word(), keep_last_turns=0).version:
                self.fresh.clear()

        self.step(self.pick(pick), "summary", write)

    @has_chats
    @rule(pick=picks, which=picks, streams=st.booleans())
    def someone_redacts(self, pick, which, streams):
        chat = self.pick(pick)
        words = set(sorted(chat.steps[which % len(chat.steps)].words)[which % 2 :: 1 + which % 2])
        if not words:
            return
        if self.family.is_kept(lambda other: other.descends_from(chat)):
            self.is_refused(lambda: self.store.conversation(chat.id).redact(sorted(words)))
            return
        below = [other for other in self.family.living if other.descends_from(chat)]
        with ExitStack() as held:
            if streams:
                turn = held.enter_context(self.store.conversation(below[-1].id).turn())
                turn.publish(min(words))
                turn._flush()
            receipt = self.store.conversation(chat.id).redact(sorted(words))
            if streams:
                with pytest.raises(turnlog.TurnEnded):
                    turn.append([answer(min(words))], CHAT)
                turn.report_request("p", "m", outcome="cancelled", partial_text=min(words))
                self.seen.add("ended a turn")
        assert receipt.conversations == len(below)
        self.seen |= {"past an erased link" for other in below if other is not chat and other.above.is_erased}
        self.family.redact(chat, words)
        self.check()

    @has_chats
    @rule(pick=picks, which=picks)
    def a_message_is_erased(self, pick, which):
        chat = self.pick(pick)
        if places := [place for place, step in enumerate(chat.steps) if step.kind in ONE_MESSAGE and step.words]:
            self.erase_message(chat, places[which % len(places)])

    def erase_message(self, chat, place):
        step = chat.steps[place]
        self.store.conversation(chat.id).withhold({step.version - ONE_MESSAGE[step.kind]: None}, erase=True)
        self.seen.add(f"erased what was {step.kind}")
        self.family.erase_step(chat, place)
        self.check()

    @has_chats
    @rule(pick=picks)
    def a_chat_is_erased(self, pick):
        chat = self.pick(pick)
        handle = self.store.conversation(chat.id)
        if self.family.is_kept(lambda other: other.depends_on(chat)):
            self.is_refused(handle.erase)
            return
        held = handle.transcript(CHAT).messages
        handle.erase()
        self.family.erase(chat)
        with pytest.raises(turnlog.UnknownConversation):
            handle.sync([*held, answer(), user()], CHAT)
        self.check()

    @rule(person=people)
    def a_person_is_erased(self, person):
        """The model forgets which forks have lost their copied part before. A hold on one need not refuse this."""
        living, after = len(self.family.living), copy.deepcopy(self.family)
        after.erase_person(person)
        pairs = zip(self.family.chats, after.chats, strict=True)
        harmed = {old for old, new in pairs if new.is_erased or new.words != old.words}
        try:
            receipt = self.store.erase(owner=person)
        except turnlog.OnHold:
            assert self.family.is_kept(lambda one: one in harmed or one.copied_from(lambda up: up.person == person))
            self.is_refused(lambda: self.store.erase(owner=person))
            return
        assert not self.family.is_kept(harmed.__contains__)
        cut = self.family.erase_person(person)
        assert (receipt.conversations, receipt.forks >= cut) == (living - len(self.family.living), True)
        self.seen |= {"cut"} if cut else set()
        self.check()

    @has_chats
    @rule(picks=st.lists(picks, min_size=1, max_size=4))
    def the_idle_are_purged(self, picks):
        self.clock.advance(2 * DAY)
        for pick in picks:
            self.someone_speaks(pick, CHAT)
        busy, covered = [self.pick(pick) for pick in picks], [one for one in self.family.living if one.is_covered]
        for chat in self.family.living:
            is_head = chat.owner or not chat.parent or chat.parent.is_erased
            if is_head and not any(other.depends_on(chat) for other in busy + covered):
                self.family.erase(chat)
                self.seen.add("purged")
        purge(self.store._backend.engine, DAY)
        self.check()

    @has_chats
    @rule(pick=picks, format=formats, is_filtered=st.booleans())
    def a_hold_is_placed(self, pick, format, is_filtered):
        chat = self.pick(pick)
        self.step(chat, "hold", lambda handle: handle.hold(self.word()))
        chat.has_hold = True
        for child in (one for one in self.family.living if one.parent and one.parent.is_covered):
            with pytest.raises(turnlog.OnHold):
                self.store.conversation(child.id).update(parent="")
        if is_filtered:
            self.someone_speaks(pick, format)
            self.erase_message(chat, len(chat.steps) - 1)

    @precondition(lambda self: any(chat.has_hold for chat in self.family.living))
    @rule(pick=picks)
    def a_hold_is_lifted(self, pick):
        held = [chat for chat in self.family.living if chat.has_hold]
        chat = held[pick % len(held)]
        self.store.conversation(chat.id).lift_hold()
        chat.has_hold = False
        self.seen |= {"completed"} if self.family.complete(lambda other: other.descends_from(chat)) else set()
        self.check()

    @has_chats
    @rule(pick=picks)
    def a_chat_expires(self, pick):
        handle = self.store.conversation((chat := self.pick(pick)).id)
        handle.update(expires_at=datetime.fromtimestamp(int(self.clock()), UTC))
        Reaper(self.store._backend.engine).sweep()
        if self.family.is_kept(lambda other: other.depends_on(chat)):
            handle.update(expires_at="")
        else:
            self.family.erase(chat)
            self.seen.add("expired")
        self.family.complete(lambda other: True)
        self.check()

    def is_refused(self, remove):
        with pytest.raises(turnlog.OnHold, match="Nothing was changed"):
            remove()
        self.seen.add("refused")
        self.check()

    @has_chats
    @rule()
    def the_database_is_moved(self):
        exported, target = command("export", "--events", *self.db.arguments).data, self.new_db()
        assert command("import", "-", *target.arguments, stdin=exported).status == 0
        self.open(target)
        self.seen.add("moved")
        self.check()

    @has_chats
    @rule(pick=picks)
    def a_model_is_asked(self, pick):
        chat, model = self.pick(pick), ScriptedProvider("Noted.")

        async def run():
            async with await turnlog.aconnect(self.db.url, schema=self.db.schema, clock=self.clock) as store:
                await Runner(model).run(store.conversation(chat.id), "Go on.")

        asyncio.run(run())
        kept = {word for step in chat.steps if step.is_deferred or step.kind == "hold" for word in step.words}
        assert set(WORD.findall(repr(model.requests[0].messages))) <= chat.words - kept

    def check(self):
        living, gone = self.family.living, self.planted - self.family.words
        listed = self.store.conversations(limit=1000).conversations
        assert {info.id: info.owner for info in listed} == {chat.id: chat.owner for chat in living}
        for chat in living:
            if self.checked.get(chat) == (stamp := (self.store.conversation(chat.id).info().version, chat.words)):
                continue
            self.checked[chat] = stamp
            events = self.store.conversation(chat.id).events()
            assert set(WORD.findall(repr(events))) == chat.words, chat.id
            self.seen |= {f"{e.type}.{name}" for e in events for name in e.data if WORD.search(repr(e.data[name]))}
            assert set(WORD.findall(self.answers(chat))) <= chat.words, chat.id
        assert not gone.intersection(WORD.findall(stored_bytes(self.db).decode("latin-1")))
        assert not gone.intersection(WORD.findall(self.answers(None)))
        assert not [word for word in sorted(gone)[-3:] if self.store.search(word, wait_seconds=10).hits]

    def answers(self, chat):
        """What every route that reads says of a conversation, or of the whole tenant."""
        paths = [
            one.path for one in OPERATIONS if one.method == "GET" and one.path_names == ["conversation_id"] * bool(chat)
        ]
        if chat is None:
            urls = [f"{path}?query=noted" if "search" in path else path for path in paths]
            urls += [f"/v1/conversations?{name}=true" for name in ("needs_answer", "given_up")]
            urls += [f"/console/{page}" for page in ("conversations", "calls?state=aborted", "unsettled")]
        else:
            urls = [path.format(conversation_id=chat.id) for path in paths if "transcript" not in path]
            urls += [
                f"{CONVERSATION}/transcript?format={format}".format(conversation_id=chat.id) for format in wire.FORMATS
            ]
            urls.append(f"/console/conversation?id={chat.id}")
        return " ".join(self.http.get(url).raise_for_status().text for url in urls)


@pytest.fixture
def new_db(db, tmp_path):
    made = []

    def new():
        name = f"removal_{secrets.token_hex(6)}"
        made.append(Db(db.url, name) if db.is_postgres else Db(f"sqlite:///{tmp_path}/{name}.db"))
        return made[-1]

    yield new
    for each in made if db.is_postgres else ():
        db.sql(f"DROP SCHEMA IF EXISTS {each.schema} CASCADE")


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
@pytest.mark.slow
def test_what_is_removed_is_gone_and_nothing_else_is(new_db, clock):
    seen = set()
    for batch in range(12):
        run_state_machine_as_test(
            seed(batch)(lambda: Removals(new_db, clock, seen)),
            settings=settings(max_examples=EXAMPLES, stateful_step_count=25, report_multiple_bugs=False),
        )
        if seen >= MUST_HAPPEN:
            break
    assert seen >= MUST_HAPPEN, f"the runs were too shallow for {MUST_HAPPEN - seen}"
