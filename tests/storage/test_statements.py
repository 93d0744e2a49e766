"""The named statements."""

import re
from pathlib import Path

import turnlog
from turnlog.storage.statements import statements


def test_each_statement_that_the_code_names_exists():
    source = "\n".join(path.read_text() for path in Path(turnlog.__file__).parent.rglob("*.py"))
    named = set(re.findall(r'(?:\.execute|query|_later|\bWrite)\(\s*"([a-z_]+)"', source))
    assert len(named) > 100 and named - statements("sqlite").keys() == set()
