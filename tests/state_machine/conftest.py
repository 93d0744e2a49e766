import pytest

from tests.support.renderings import save_often

pytest.register_assert_rewrite(*(f"tests.state_machine.{name}" for name in ("agents", "calls", "edits", "syncs")))


@pytest.fixture(autouse=True)
def saved_renderings(monkeypatch):
    save_often(monkeypatch)
