import pytest

pytest.register_assert_rewrite(*(f"tests.state_machine.{name}" for name in ("calls", "edits", "syncs")))
