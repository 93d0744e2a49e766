"""docs/reference/python.md runs, and leaves out nothing that is public."""

import inspect
import re

import turnlog
from tests.support.paths import ROOT
from turnlog.client.connect import Options

PAGE = (ROOT / "docs/reference/python.md").read_text()


def test_the_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGE, flags=re.DOTALL)
    assert examples
    exec("\n".join(examples), {})


def test_every_method_option_and_error_is_named():
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    owners = (turnlog.Store, turnlog.Conversation, turnlog.Turn)
    methods = {name for owner in owners for name, _ in inspect.getmembers(owner, inspect.isfunction) if name[0] != "_"}
    assert (methods | set(Options.__annotations__)) - words == set()
    public = [getattr(turnlog, name) for name in turnlog.__all__]
    for error in [found for found in public if inspect.isclass(found) and issubclass(found, turnlog.TurnlogError)]:
        assert error is turnlog.TurnlogError or re.search(rf"`{error.__name__}`\S* \| `{error.code}`", PAGE), error
