"""What a repair promises, for each framework's shape."""

import copy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import turnlog
from tests.doctor.shapes import HELD, SAVED, is_paired

IDS = st.sampled_from(["call_a", "call_b", "call_c", "call-a"])
MOVES = (
    st.tuples(st.just("user"))
    | st.tuples(st.just("model"), st.lists(IDS, max_size=3))
    | st.tuples(st.just("output"), IDS)
)


@st.composite
def any_scripts(draw):
    """Moves in any order, each with a text of its own."""
    script = [("user", "<first>")]
    for number, (kind, *rest) in enumerate(draw(st.lists(MOVES, max_size=9))):
        script.append((kind, *rest, f"<{number}>") if kind == "output" else (kind, f"<{number}>", *rest))
    return script


@st.composite
def sound_scripts(draw):
    script = [("user", "<first>")]
    for turn, calls in enumerate(draw(st.lists(st.integers(0, 3), max_size=5))):
        ids = [f"call_{turn}_{number}" for number in range(calls)]
        script += [("model", f"<{turn}>", ids), *(("output", id, f"<{id}>") for id in draw(st.permutations(ids)))]
        if not ids or draw(st.booleans()):
            script.append(("user", f"<after {turn}>"))
    return script


def texts_of(script):
    return [move[2] if move[0] == "output" else move[1] for move in script]


@pytest.mark.parametrize("way", HELD)
@settings(max_examples=30)
@given(any_scripts())
def test_a_repair_pairs_every_call_loses_nothing_and_is_done_at_once(way, script):
    name, write, read = HELD[way]
    history = write(script)
    before = copy.deepcopy(history)
    once = turnlog.repair(history, name)
    assert history == before
    assert is_paired(mended := list(read(once.messages)))
    assert once.ok == (once.messages == history)
    for text in " ".join(texts_of(read(history))).split():
        assert " ".join(texts_of(mended)).count(text) == 1
    twice = turnlog.repair(once.messages, name)
    assert twice.ok and twice.messages == once.messages


@pytest.mark.parametrize("way", HELD)
@settings(max_examples=15)
@given(sound_scripts())
def test_a_valid_history_comes_back_as_the_same_messages(way, script):
    name, write, _ = HELD[way]
    report = turnlog.repair(history := write(script), name)
    assert report.findings == [] and list(map(id, report.messages)) == list(map(id, history))


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(inner)


@pytest.mark.parametrize("way", SAVED)
@settings(max_examples=30)
@given(any_scripts(), st.data())
def test_a_damaged_history_is_refused_or_mended_and_never_crashes(way, script, data):
    name, write, _ = SAVED[way]
    history = write(script)
    holder, key = data.draw(st.sampled_from(list(places(history))))
    holder[key] = data.draw(st.sampled_from([None, 7, "", "\ud800", [], [7], [{}], {}, {"type": []}, ...]))
    if holder[key] is ...:
        del holder[key]
    report = None
    with suppress(turnlog.InvalidRequest):
        report = turnlog.repair(history, name)
    assert report is None or turnlog.check(report.messages, name).ok
