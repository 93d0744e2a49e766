"""A program that was written against a release keeps working in every later one."""

import json

import pytest

from tests.stored.public_face import FOLDER, current_face


@pytest.fixture(scope="module")
def today():
    return current_face()


@pytest.mark.parametrize("release", sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def test_all_that_a_release_offered_is_still_there_and_asks_for_no_more(release, today):
    assert today.breaks(release) == []


def test_a_lost_name_and_a_new_required_argument_are_both_noticed(today, tmp_path):
    (file := tmp_path / "release.json").write_text(
        json.dumps({"offers": ["turnlog.connect", "turnlog.lost"], "requires": {"turnlog.Store.conversation": "self"}})
    )
    assert today.breaks(file) == ["gone: turnlog.lost", "turnlog.Store.conversation needs id"]
