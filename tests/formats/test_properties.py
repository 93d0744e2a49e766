import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnlog
from tests.formats import wire
from tests.formats.judges import assert_mistral_accepts, assert_shaped
from tests.formats.rules import assert_prefix, assert_valid, faults
from tests.formats.strategies import EFFORT, PROFILED, TARGETS, damaged, histories
from tests.formats.wire import CHAT, FORMATS, Call


def texts(value):
    return set(re.findall(r"<<\d+>>", json.dumps(value)))


def stored(chat, messages, format):
    assert not chat.append(messages, format).open_calls
    return chat


@settings(max_examples=25 * EFFORT)
@given(data=st.data())
def test_a_valid_history_is_unchanged_by_the_doctor_and_the_store(new_chat, format, data):
    history = data.draw(histories(format))
    report = turnlog.repair(history)
    assert (report.ok, faults(report)) == (True, [])
    assert all(repaired is original for repaired, original in zip(report.messages, history, strict=True))
    transcript = stored(new_chat(), history, format).transcript(format)
    assert (json.dumps(transcript.messages), transcript.omitted) == (json.dumps(history), [])


@settings(max_examples=100 * EFFORT)
@given(data=st.data())
def test_a_repair_is_valid_loses_nothing_and_is_final(new_chat, format, data):
    history = data.draw(damaged(format))
    before = copy.deepcopy(history)
    report = turnlog.repair(history, format)
    assert history == before
    assert_valid(format, report.messages)
    assert texts(report.messages) == texts(history)
    merged = format == wire.BEDROCK and any(finding.code == "split_turn" for finding in report.findings)
    assert (report.ok and not merged) == (report.messages == history)
    assert all(0 <= finding.index < len(history) for finding in report.findings)

    again = turnlog.repair(report.messages, format)
    assert (again.ok, again.messages) == (True, report.messages)
    if report.messages:
        assert stored(new_chat(), report.messages, format).transcript(format).messages == report.messages


@settings(max_examples=12 * EFFORT)
@given(data=st.data())
def test_the_sdks_accept_a_repair_in_every_format(new_chat, format, data):
    repaired = turnlog.repair(data.draw(damaged(format)) + wire.say(format), format).messages
    chat = stored(new_chat(), repaired, format)
    for target, profile in TARGETS:
        transcript = chat.transcript(target, profile=profile)
        assert_valid(target, transcript.messages, profile)
        assert texts(transcript.messages) == texts(repaired)
        assert turnlog.check(transcript.messages, target, profile=profile).ok
        if profile == "mistral":
            assert_mistral_accepts(transcript.messages)
        elif profile is None:
            assert_shaped(target, transcript.messages)


@pytest.mark.parametrize(("format", "profile"), PROFILED)
@settings(max_examples=25 * EFFORT)
@given(data=st.data())
def test_a_repair_under_a_profile_is_final(format, profile, data):
    history = data.draw(damaged(format))
    repaired = turnlog.repair(history, format, profile=profile).messages
    assert_valid(format, repaired, profile)
    assert texts(repaired) == texts(history)
    again = turnlog.repair(repaired, format, profile=profile)
    assert (again.ok, again.messages) == (True, repaired)


class Player:
    """Drives a conversation by every move that the store has."""

    MOVES = ("say", "system", "answer", "think", "call", "call", "detach", "host", "output", "put", "abort", "edit")

    def __init__(self, chat, draw, formats):
        self.chat, self.draw, self.formats = chat, draw, formats
        self.count, self.pending, self.versions = 0, [], [0]

    def play(self):
        self.count += 1
        self.format = self.draw(st.sampled_from(self.formats))
        getattr(self, self.draw(st.sampled_from(self.MOVES)))(f"<<{self.count}>>")

    def append(self, messages, **options):
        based_on = self.draw(st.sampled_from([None, None, self.versions[-1]]))
        return self.chat.append(messages, self.format, based_on=based_on, **options)

    def say(self, text):
        self.append(wire.say(self.format, text, image=self.count % 5 == 0))

    def system(self, text):
        # A native one may stand mid-conversation in two formats, which the judges here do not know.
        self.chat.append(wire.say(CHAT, text, "system"), CHAT)

    def answer(self, text):
        self.append(wire.answer(self.format, text))

    def think(self, text):
        self.append(wire.respond(self.format, thought=f"t{self.count}"))

    def call(self, text, detached=False):
        ids = self.draw(st.lists(st.sampled_from(["call_0", "a.b:1", "", f"c{self.count}"]), min_size=1, max_size=2))
        calls = [Call(id, "look_up", self.draw(st.sampled_from([None, '{"cut']))) for id in ids]
        messages = wire.respond(self.format, *calls, text=text, thought=f"t{self.count}")
        self.append(messages, detached=[ids[0] or "look_up"] if detached else [])
        issued = [event for event in self.chat.events() if event.type == "ToolCallIssued"]
        self.pending += [event.data["key"] for event in issued[-len(calls) :]]

    def detach(self, text):
        self.call(text, detached=True)

    def host(self, text):
        use = {"type": "server_tool_use", "id": f"srvtoolu_{self.count}", "name": "web_search", "input": {}}
        if self.format == wire.ANTHROPIC:
            self.append([{"role": "assistant", "content": [{"type": "text", "text": text}, use]}])

    def _take(self):
        return self.pending.pop(self.draw(st.integers(0, len(self.pending) - 1)))

    def output(self, text):
        if self.pending:
            self.append(wire.results(self.format, (Call(self._take()), text)))

    def put(self, text):
        if self.pending:
            self.chat.record_output(self._take(), {"text": text}, is_error=self.count % 2 == 0)

    def abort(self, text):
        for key in self.pending:
            self.chat.abort(key, "cancelled")

    def edit(self, text):
        self.abort(text)
        edit = self.draw(st.sampled_from(["compact", "shorten", "rewind"]))
        getattr(self.chat, edit)({"compact": text, "shorten": 3}.get(edit) or self.draw(st.sampled_from(self.versions)))


@pytest.mark.parametrize("formats", [*[(format,) for format in FORMATS], FORMATS], ids=[*FORMATS, "mixed"])
@settings(max_examples=20 * EFFORT)
@given(data=st.data())
def test_each_transcript_is_valid_and_within_an_epoch_a_prefix_of_the_next(new_chat, formats, data):
    chat = new_chat()
    chat.append(wire.say(formats[0]), formats[0])
    player, last = Player(chat, data.draw, formats), {}
    for _ in range(data.draw(st.integers(4, 14))):
        player.play()
        if chat.info().open_calls:
            continue
        for target, profile in TARGETS:
            now = chat.transcript(target, profile=profile)
            assert_valid(target, now.messages, profile)
            if (before := last.get((target, profile))) is not None and before.epoch == now.epoch:
                # Under that profile the last message can gain text, as long as no model has answered it.
                earlier = before.messages[:-1] if profile == "alternating" else before.messages
                assert_prefix(target, earlier, now.messages)
            last[target, profile] = now
        player.versions.append(now.version)
    for (target, profile), cached in last.items() if not chat.info().open_calls else ():
        assert chat.transcript(target, profile=profile, last_turns=1000).messages == cached.messages
