from contextlib import closing

import pytest

from tests.settling.receiver import Receiver


@pytest.fixture
def engine(db, clock):
    with closing(db.open_engine(clock=clock)) as opened:
        yield opened


@pytest.fixture
def new_receiver(request):
    def new():
        request.addfinalizer((receiver := Receiver()).down)
        return receiver

    return new


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()
