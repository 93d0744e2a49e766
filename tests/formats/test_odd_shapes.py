"""A message that the store takes must render for ever, in every format. One that it cannot render, it must refuse."""

import copy
import random

import pytest

import turnlog
from tests.formats.samples import SAMPLES
from tests.formats.strategies import EFFORT, TARGETS

GONE = object()
JUNK = [GONE, None, True, 7, "", "x", "\ud83c", [], [None], [[]], [{}], {}, {"type": []}, [{"type": {}}], {"$ref": 1}]


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


def oddities(format):
    count = len(list(places(SAMPLES[format])))
    cases = [(at, junk) for at in range(count) for junk in JUNK]
    for at, junk in random.Random(1).sample(cases, min(len(cases), 120 * EFFORT**2)):
        history = copy.deepcopy(SAMPLES[format])
        holder, key = list(places(history))[at]
        if junk is GONE:
            del holder[key]
        else:
            holder[key] = junk
        yield history


@pytest.mark.slow
def test_an_odd_shape_is_refused_or_renders_everywhere(new_chat, format):
    taken = 0
    for history in oddities(format):
        chat = new_chat()
        try:
            open_calls = chat.append(history, format).open_calls
        except (turnlog.InvalidRequest, turnlog.UnknownCall, turnlog.AlreadyAnswered):
            continue
        for call in open_calls:
            chat.abort(call.key, "cancelled")
        taken += 1
        for target, profile in TARGETS:
            assert chat.transcript(target, profile=profile).messages_json.decode()
    assert taken > 30


def test_the_doctor_names_the_message_that_it_cannot_read_and_mends_any_other(new_chat, format):
    refused = 0
    for history in oddities(format):
        try:
            repaired = turnlog.repair(history, format).messages
        except turnlog.InvalidMessage as error:
            assert f"messages[{error.fields['index']}]" in error.detail
            refused += 1
            continue
        assert turnlog.repair(repaired, format).messages == repaired
        chat = new_chat()
        assert not chat.append(repaired, format).open_calls
        assert chat.transcript(format).messages == repaired
    assert refused > 5


@pytest.mark.parametrize("arguments", ["[" * 5000, '{"a":' * 400 + "1" + "}" * 400, '{"a": 1e999}', '{"a": "\\ud83c"}'])
def test_arguments_that_json_libraries_choke_on_still_render(log, target, arguments):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
    log.append([{"role": "assistant", "tool_calls": [call]}], "openai-chat")
    log.record_output("a", "ok")
    transcript = log.transcript(target)
    assert turnlog.check(transcript.messages, target).ok
