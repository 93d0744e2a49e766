import pytest

from tests.domain.talk import Talk


@pytest.fixture
def talk():
    return Talk()
