import itertools

import pytest

import turnlog
from tests.formats.wire import FORMATS


@pytest.fixture(scope="module")
def new_chat(tmp_path_factory):
    """Make fresh conversations in one store. Rendering is the same on every database."""
    numbers = itertools.count()
    with turnlog.connect(f"sqlite:///{tmp_path_factory.mktemp('formats')}/turnlog.db") as store:
        yield lambda: store.conversation(f"c{next(numbers)}")


@pytest.fixture
def log(new_chat):
    return new_chat()


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture(params=FORMATS)
def target(request):
    return request.param
