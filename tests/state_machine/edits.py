"""The state machine's rules for what changes, copies or removes a conversation's past."""

import copy
import io
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

import turnlog
from tests.formats import wire
from tests.state_machine.agents import AgentRules, agents
from tests.state_machine.calls import actors, either, formats, recent, secret_of
from tests.state_machine.lines import lines
from tests.support.chat import CHAT
from turnlog.services.context import Context
from turnlog.services.operations import edits, message_pages, redaction
from turnlog.services.transfer.event_lines import read_logs
from turnlog.services.transfer.exporter import export_events
from turnlog.services.transfer.restore import restore_log

far = st.integers(1, 12)
is_sendable = precondition(lambda self: not self.model.open)


class EditRules(AgentRules):
    was_erased = False

    def message(self, back, is_wanted=lambda step: True):
        steps = [note[1] for note in self.model.story.notes if note[0] == "step" and note[1].version]
        steps = [*filter(is_wanted, steps)]
        return steps[-min(back, len(steps))] if steps else None

    def is_withheld(self, step):
        return any(note[:2] == ("withheld", step) for note in self.model.story.notes)

    @rule(side=either, who=actors, back=far)
    def someone_rewinds(self, side, who, back):
        (turn, turn_id), (version, live) = self.actor(who), self.marks[-min(back, len(self.marks))]
        self.branch(
            lambda: self.model.rewind(live if version < self.marks[-1][0] else None, turn),
            lambda: self.send(side, edits.rewind, to_version=version, turn_id=turn_id),
        )

    @rule(side=either, agent=agents, back=recent, regenerates=st.booleans(), format=formats)
    def someone_edits_or_regenerates(self, side, agent, back, regenerates, format):
        before = {f"msg_{version + 1}": live for version, live in self.marks}
        if step := self.message(back, lambda step: step.message_id in before and not self.is_withheld(step)):
            has_rewound, _ = self.both(
                lambda: self.model.rewind_to_send(before[step.message_id]),
                lambda: self.someone_sends(side, agent, "queue", regenerates, format, rewind_before=step.message_id),
            )
            self.seen |= {"sent an edit"} if has_rewound else set()

    def branch(self, predict, act):
        story = self.model.story
        before = [call for call in self.model.calls if story.is_live(call.step)]
        _, result = self.both(predict, act)
        if result:
            left = [call for call in before if not story.is_live(call.step) and (call.output or call.is_act)]
            assert [(c.key, c.is_act) for c in result.left_behind] == [(c.key, c.is_act) for c in left]
            self.seen |= {"left an act" for call in left if call.is_act}

    @rule(side=either, format=formats, finishes=st.sampled_from(["before", "after", "never"]), back=far)
    def an_approved_refund_is_regenerated(self, side, format, finishes, back):
        """Single moves seldom line up into this."""
        self.every_tool_answers(side)
        self.user_speaks(side, "current", format)
        self.the_other_store_sees_what_the_model_holds()
        self.model_responds(side, "current", {"a": "waiting"}, None, False, format)
        if self.model.open:
            self.worker_claims(side, "current", 1)
            if finishes == "before":
                self.every_tool_answers(side)
            self.the_other_store_sees_what_the_model_holds()
            self.someone_rewinds(1 - side, "current", 2)
            if finishes == "after":
                self.tool_answers(side, "nobody", 1, "key", "<paid>")
            self.the_other_store_sees_what_the_model_holds()
            self.someone_switches(side, "current", back)

    @rule(side=either, who=actors, back=far)
    def someone_switches(self, side, who, back):
        story, (turn, turn_id) = self.model.story, self.actor(who)
        if step := self.message(back, lambda step: not self.is_withheld(step)):
            self.branch(
                lambda: self.model.rewind(None if story.is_live(step) else story.last_branch_with(step), turn),
                lambda: self.send(side, message_pages.switch, message_id=step.message_id, turn_id=turn_id),
            )

    @is_sendable
    @rule(side=either, who=actors, keep=st.integers(0, 2))
    def someone_compacts(self, side, who, keep):
        """Where a turn begins is the store's to say. What it keeps must be whole steps, from the end."""
        (turn, turn_id), token, before = self.actor(who), self.text(), self.model.story.transcript()
        fields = {"summary": self.spoken(token), "keep_last_turns": keep, "turn_id": turn_id}
        _, result = self.both(lambda: self.model.floor(turn), lambda: self.send(side, edits.compact, **fields))
        if result and result.version > self.marks[-1][0]:
            kept = lines(self.chat(side).transcript(CHAT).messages)[1:]
            assert kept == before[len(before) - len(kept) :]
            self.model.story.summarise(token, len(kept))
            self.secrets.append(secret_of(token))
            self.seen.add("summarised")

    @is_sendable
    @rule(side=either, who=actors, length=st.sampled_from([250, 200]))
    def someone_shortens(self, side, who, length):
        (turn, turn_id), before = self.actor(who), self.chat(side).transcript(CHAT)
        fields = {"max_characters": length, "keep_last_turns": 0, "turn_id": turn_id}
        _, result = self.both(lambda: self.model.floor(turn), lambda: self.send(side, edits.shorten, **fields))
        if result and result.epoch > before.epoch:
            cut = before.messages_json.count(b"..") - self.chat(side).transcript(CHAT).messages_json.count(b"..")
            assert cut >= 0  # none, if the database has found an old output that an edit has taken out
            self.seen.add("shortened" if cut else "shortened nothing")

    @rule(side=either, who=actors, back=recent, replaces=st.booleans(), erase=st.booleans())
    def a_guardrail_withholds(self, side, who, back, replaces, erase):
        (turn, turn_id), token = self.actor(who), self.text() if replaces else None
        if (step := self.message(back, lambda step: not step.calls and not self.is_withheld(step))) is None:
            return
        role = "user" if step.role == "user" else "assistant"
        listed = [{"version": step.version, "message": token and wire.say(step.format, token, role)[0]}]
        _, result = self.both(
            lambda: self.model.floor(turn),
            lambda: self.send(side, redaction.withhold, replacements=listed, erase=erase, turn_id=turn_id),
        )
        if result:
            self.model.story.withhold(step, token)
            if erase:
                self.model.redact(turn)
            self.removed[secret_of(step.says)] = erase or self.removed.get(secret_of(step.says), False)
            self.check_forks()

    @rule(side=either, who=actors, back=recent, replaces=st.booleans(), expires=st.booleans())
    def a_guardrail_withholds_under_a_hold(self, side, who, back, replaces, expires):
        chat, notes = self.chat(1 - side), self.model.story.notes
        chat.update(expires_at=datetime(2999, 1, 1, tzinfo=UTC) if expires else "")
        self.chat(side).hold("A dispute")
        for remove in (chat.erase, lambda: chat.redact(["anything"])):
            with pytest.raises(turnlog.OnHold):
                remove()
        stored, known = chat.events(), len(notes)
        self.a_guardrail_withholds(side, who, back, replaces, True)
        assert chat.events()[: len(stored)] == stored
        if not self.model.open:
            self.check_transcript(chat, self.model.story.transcript())
        chat.lift_hold()
        if len(notes) > known:
            self.model.redact(None)
            self.seen.add("overwritten after a hold")

    @precondition(lambda self: self.secrets)
    @rule(side=either, back=far, replacement=st.sampled_from(["[redacted]", "***"]), who=actors)
    def someone_redacts(self, side, back, replacement, who="current"):
        secret, (turn, turn_id) = self.secrets.pop(-min(back, len(self.secrets))), self.actor(who)
        self.send(side, redaction.redact, texts=[secret], replacement=replacement, turn_id=turn_id)
        self.model.redact(turn)
        self.removed[secret] = True
        self.seen.add("redacted")
        self.check_forks()

    def check_forks(self):
        for fork in self.forks:
            self.check_removed(fork)

    @rule(side=either)
    def someone_forks(self, side):
        self.drop_forks()
        self.forks.append(self.fork(side)[0])

    def fork(self, side):
        """Give a new fork, and the lines of its transcript."""
        fork, model = self.chat(side).fork(f"{self.name} {self.text()}"), copy.deepcopy(self.model)
        model.fork()
        self.check_transcript(fork, expected := model.story.transcript())
        assert fork.inbox() == []
        return fork, expected

    @contextmanager
    def on_a_fork(self, side):
        """For a move whose promises can be checked, though the model cannot tell all that it leads to."""
        fork, expected = self.fork(side)
        try:
            yield fork, expected
        finally:
            fork.erase()

    @rule(side=either)
    def someone_exports_and_imports(self, side):
        source, target = self.backends[side], self.backends[1 - side]
        exported = export_events(source.engine, Context(source.caller, self.name))
        copied = self.store(1 - side).conversation(f"{self.name} imported")
        (log,) = read_logs(io.BytesIO(b"".join(line.rstrip() + b"\n" for line in exported)))
        assert restore_log(target.engine, Context(target.caller, copied.id), log.events)
        try:
            calls = self.store(side).calls(conversation_id=copied.id, limit=1000).calls
            assert [(c.key, c.state, c.outcome) for c in calls] == [
                (c.key, c.state, c.outcome) for c in self.model.calls
            ]
            self.check_inbox(copied)
            assert copied.info().answer_due_at is None
            with suppress(*[turnlog.CallsOpen] * bool(self.model.open)):
                self.check_transcript(copied, self.model.story.transcript())
        finally:
            copied.erase()

    @precondition(lambda self: self.sent > 12)
    @rule(side=either)
    def someone_erases(self, side):
        self.check_the_record()
        self.drop_forks()
        self.chat(side).erase()
        self.time_passes(1)
        gone = dict.fromkeys([*self.secrets, *self.removed], True)
        self.start_afresh()
        self.removed, self.was_erased = gone, True
        self.user_speaks(1 - side, "nobody")
