"""The state machine's rules for browser tabs, each of which holds a list of its own and syncs it."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

import turnlog
from tests.formats import wire
from tests.state_machine.calls import actors, either, formats, recent, secret_of
from tests.state_machine.edits import EditRules, is_sendable
from tests.state_machine.lines import is_within, lines, tokens
from tests.state_machine.model import Refused, token_of
from tests.support.chat import CHAT
from turnlog.history_sync.operation import sync

moves = st.sampled_from(["adds", "window", "edits", "edits and goes on"])
ways = st.sampled_from(["bare", "based_on", "turn"])
happenings = st.sampled_from(
    ["talk", "payment", "background", "late", "rewind", "summary", "shortening", "withholding", "erasing", "redaction"]
)
has_tabs = precondition(lambda self: self.tabs)


@dataclass
class Tab:
    format: str
    messages: list
    version: int
    story: object
    live: set
    notes: int
    removed: set


class Machine(EditRules):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tabs = []

    def tab(self, back):
        return self.tabs[-min(back, len(self.tabs))]

    @is_sendable
    @rule(side=either, format=formats)
    def a_tab_loads(self, side, format):
        chat, story = self.chat(side), self.model.story
        read = chat.sync([], format)
        assert read.version == chat.sync(read.messages, format).version == self.marks[-1][0]
        self.tabs.append(Tab(format, read.messages, read.version, story, story.live, len(story.notes), {*self.removed}))

    @has_tabs
    @rule(side=either, who=actors, back=recent, adds=st.integers(0, 3), states_version=st.booleans())
    def a_tab_goes_on(self, side, who, back, adds, states_version):
        """Its list gains nothing, a message, that and an answer, or that and a call with its output."""
        tab, (turn, turn_id), model = self.tab(back), self.actor(who), self.model
        if tab.story is not model.story or not tab.live <= model.story.live or not tab.messages:
            return self.a_tab_takes_a_chance(side, back, "adds", 1, "based_on" if states_version else "bare")
        adds = min(adds, 1) if self.was_erased else adds  # under a reused id, a whole exchange is for `append`
        asks, answers = self.text(), self.text()
        result = f"<paid> o{token_of(answers, 'a')[1:-1]}x"
        new = wire.say(tab.format, self.spoken(asks)) * (adds > 0)
        new += self.response(tab.format, answers, "a" * (adds - 2)) * (adds > 1)
        new += wire.results(tab.format, (wire.Call("a", "charge", {}), result)) * (adds > 2)
        fields = {"format": tab.format, "messages": tab.messages + new, "turn_id": turn_id}
        fields["based_on"] = tab.version if states_version or turn else None

        try:
            with suppress(turnlog.CallsOpen):
                self.send(side, sync, **fields)
            refusal = detail = None
        except turnlog.Conflict as error:
            refusal, detail = error.code, error.detail
        is_old = tab.version < self.marks[-1][0]
        if refusal == "conflict" and (is_old or not states_version) and any(self.removed.values()):
            return None  # one of its messages stands in the place of one that was overwritten
        model.told_of_a_stop = False
        try:
            model.sync(turn, adds_input=adds > 0, adds_response=adds > 1)
        except Refused as refused:
            assert refusal == refused.args[0]
            return None
        assert refusal is None, detail
        if adds:
            model.told_of_a_stop = False
            model.user(asks, turn)
            self.secrets.append(secret_of(asks))
            self.seen.add("synced")
        if adds > 1:
            model.respond(answers, {"a": "issued"} if adds > 2 else {}, turn, None, None)
        if adds > 2:
            model.answer(model.calls[-1], result)
            self.learn_keys(side)
        return None

    @has_tabs
    @rule(side=either, back=recent, move=moves, where=recent, how=ways)
    def a_tab_takes_a_chance(self, side, back, move, where, how):
        """Any list, however old, is refused or else keeps every promise."""
        tab, token = self.tab(back), self.text()
        new = wire.say(tab.format, self.spoken(token))
        inputs = [place for place, message in enumerate(tab.messages) if self.is_input(tab, message)]
        at = inputs[-min(where, len(inputs))] if inputs else len(tab.messages)
        messages = {
            "adds": tab.messages + new,
            "window": tab.messages[at:] + new,
            "edits": tab.messages[:at] + new,
            "edits and goes on": tab.messages[:at] + new + tab.messages[at + 1 :],
        }[move]
        if tab.story is not self.model.story:
            return self.a_list_from_before_an_erasure(side, tab, messages, how)
        with self.on_a_fork(side) as (fork, before), fork.turn() if how == "turn" else nullcontext(fork) as writer:
            version, based_on = fork.info().version, tab.version if how == "based_on" else None
            try:
                writer.sync(messages, tab.format, based_on=based_on)
            except turnlog.Conflict as error:
                assert error.code == "conflict" and fork.info().version == version
                is_current = tab.version == self.marks[-1][0] and not self.model.unclosed
                assert not (is_current and (how == "based_on" or (move in ("adds", "window") and not self.removed))), (
                    error
                )
                return self.seen.add("list refused")
            after, version = fork.transcript(CHAT).messages, fork.info().version
            self.check_removed(fork)
            assert not [word for word in self.removed if word in repr(after)]
            assert tokens(after).count(token) == 1
            assert is_within(self.must_stay(tab, how, before), lines(after))
            self.seen |= set() if is_within(before, lines(after)) else {"branched"}
            with suppress(turnlog.Conflict):
                assert fork.sync(messages, tab.format).version == version
        return None

    @rule(
        side=either,
        earlier=st.lists(st.tuples(happenings, formats, recent), max_size=4),
        format=formats,
        meanwhile=st.lists(st.tuples(happenings, formats, recent), max_size=3),
        move=moves,
        where=recent,
        how=ways,
        adds=st.integers(0, 3),
    )
    def a_tab_is_left_open(self, side, earlier, format, meanwhile, move, where, how, adds):
        """Single moves seldom line up into a list that has grown old."""
        self.happen(side, [("talk", format, 1), *earlier])
        self.a_tab_loads(side, format)
        self.happen(1 - side, meanwhile)
        self.a_tab_takes_a_chance(side, 1, move, where, how)
        self.a_tab_goes_on(side, "current", 1, adds, how == "based_on")

    def happen(self, side, events):
        for what, format, back in events:
            if what in ("talk", "payment", "background", "late"):
                self.user_speaks(side, "current", format)
                self.the_other_store_sees_what_the_model_holds()
                state = {"talk": {}, "background": {"a": "detached"}}.get(what, {"a": "issued", "b": "issued"})
                self.model_responds(side, "current", state, None, False, format)
            if what == "late":
                self.someone_aborts(side, "current", 1, "cancelled")
                self.tool_answers(side, "nobody", 1, "key", "<paid>")
            self.every_tool_answers(side)
            self.the_other_store_sees_what_the_model_holds()
            match what:
                case "rewind":
                    self.someone_rewinds(side, "current", back + 1)
                case "summary":
                    self.someone_compacts(side, "current", back % 3)
                case "shortening":
                    self.someone_shortens(side, "current", 300 - 25 * back)
                case "withholding" | "erasing":
                    self.a_guardrail_withholds(side, "current", back, format < "g", what == "erasing")
                case "redaction" if self.secrets:
                    self.someone_redacts(side, back, "***" if format < "g" else "[redacted]")
            self.every_tool_answers(side)
            self.the_other_store_sees_what_the_model_holds()

    def must_stay(self, tab, how, before):
        if how == "bare":
            return before
        if how == "turn":
            ran = {call.token for call in self.model.calls if call.state == "answered"}
            return [line for line in before if line[0] != "says" and line[1] in ran]
        since = [note[1] for note in self.model.story.notes[tab.notes :] if note[0] == "step"]
        unread = {token for step in since if step.role != "note" for token in (step.says, *step.calls)}
        return [line for line in before if line[1] in unread]

    def a_list_from_before_an_erasure(self, side, tab, messages, how):
        """Input alone would be new input."""
        answers = {
            token
            for note in tab.story.notes
            if note[0] == "step" and note[1].role == "model"
            for token in (note[1].says, *note[1].calls)
        }
        if answers.intersection(tokens(messages)):
            with pytest.raises((turnlog.UnknownConversation, turnlog.Conflict)):
                self.chat(side).sync(messages, tab.format, based_on=tab.version if how == "based_on" else None)

    def is_input(self, tab, message):
        asked = {note[1].says for note in tab.story.notes if note[0] == "step" and note[1].role == "user"}
        return bool(said := tokens(message)) and asked.issuperset(said)
