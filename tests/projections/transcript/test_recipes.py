"""Recipes give back exactly the messages that they were made from."""

from hypothesis import given
from hypothesis import strategies as st

from turnlog.formats.steps import Stored
from turnlog.projections.transcript.recipes import Fed, Recipes

TEXT = st.lists(st.sampled_from([b"a" * 20, b"b", b"ab" * 15, b"\xc3\xa9", b"xyz"]), min_size=1).map(b"".join)


def described(recipes, messages, stored):
    sources = [Stored("", text, version) for version, text in stored.items()]
    recipes.describe(messages, [Fed(range(len(messages)), sources)])
    return recipes


def remade(recipes, stored):
    needed = {v: text for v, text in stored.items() if any(first <= v <= last for first, last in recipes.runs())}
    return Recipes(recipes.listed, recipes.text).make(needed)


@given(st.data())
def test_any_messages_come_back_through_any_changes(data):
    stored = data.draw(st.dictionaries(st.integers(1, 200), TEXT, min_size=1, max_size=5))
    piece = TEXT | st.sampled_from(list(stored.values())).flatmap(lambda text: st.sampled_from([text, text[3:-2]]))
    recipes, messages = Recipes(), []
    for _ in range(3):
        new = data.draw(st.lists(st.lists(piece, min_size=1, max_size=3).map(b"".join), max_size=3))
        at = data.draw(st.integers(0, len(messages)))
        messages = [*messages[:at], *new, *messages[at + data.draw(st.integers(0, 2)) :]]
        assert remade(described(recipes, messages, stored), stored) == messages


def test_only_what_no_stored_message_has_is_kept():
    first, second = b"the first result, " * 9, b"another one, longer " * 9
    stored = {1: b"Hello.", 2: b"<" + first + b">", 3: b"<" + second + b">", 90: b"Far away."}
    messages = [b"Hello.", b"[" + second + b"|" + first + b"]", b"Far away."]
    recipes = described(Recipes(), messages, stored)
    assert (bytes(recipes.text), recipes.runs(), remade(recipes, stored)) == (b"[|]", [(1, 3), (90, 90)], messages)
