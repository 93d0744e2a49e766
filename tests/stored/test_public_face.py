"""A program that was written against a release keeps working in every later one."""

import json

import pytest

from tests.stored.public_face import FOLDER, current_face


@pytest.fixture(scope="module")
def today():
    return current_face()


@pytest.fixture(params=sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_all_that_a_release_offered_is_still_there(released, today):
    assert sorted(set(released["offers"]) - today.offers) == []


def test_nothing_that_a_release_offered_asks_for_more(released, today):
    for owner, required in released["requires"].items():
        assert [name for name in today.requires[owner] if f" {name} " not in f" {required} "] == [], owner
