"""A program that was written against a release of these two integrations keeps working."""

from tests.stored.public_face import APART_FOLDER, APART_MODULES, python_face


def test_all_that_a_release_offered_is_still_there_and_asks_for_no_more():
    today = python_face(APART_MODULES)
    assert {file.stem: today.breaks(file) for file in APART_FOLDER.glob("*.json")} == {"release-2": [], "release-3": []}
