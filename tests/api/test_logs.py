import logging
import sys

import pytest

from turnlog.api.logs import JsonFormatter, TextFormatter


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_a_librarys_log_of_an_exception_gives_its_type_and_place_but_not_its_words(formatter):
    words = "card 4242"
    try:
        raise ExceptionGroup(words, [KeyError(words)])
    except ExceptionGroup:
        line = formatter.format(logging.makeLogRecord({"msg": "A job failed", "exc_info": sys.exc_info()}))
    assert all(part in line for part in ["A job failed", "KeyError", "test_logs.py"])
    assert words not in line
