import json
import os
import stat
import threading

import pytest

from turnlog.doctor.files.output import json_line, write_json
from turnlog.domain.errors import ConfigurationError


def test_a_write_that_fails_midway_leaves_the_old_file_and_nothing_else(tmp_path):
    def pieces():
        yield b"new"
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.json").write_text("old")
    with pytest.raises(ConfigurationError, match="No space left"):
        write_json(str(path), pieces())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.json", "old")]


def test_a_replaced_file_keeps_its_mode_and_its_symbolic_link(tmp_path):
    (real := tmp_path / "real.json").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(real)
    write_json(str(link), [b"new"])
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=write_json, args=(str(pipe), [b"[]"]))
    writer.start()
    assert pipe.read_bytes() == b"[]"
    writer.join()
    assert pipe.is_fifo()


def test_a_terminal_gets_control_characters_as_escapes():
    ours, theirs = os.openpty()
    try:
        write_json(os.ttyname(theirs), ['"\x9b2J"'.encode()], "utf-16-le")
        assert os.read(ours, 100) == rb'"\u009b2J"'
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("text", ["a\u2028b\u2029c\x85d\x9b\x7f🌱", "\ud800\u2028"])
def test_a_line_is_one_line_to_any_reader(text):
    (line,) = json_line([text]).decode().splitlines()
    assert line.isprintable() and line[0] == "[" and json.loads(line) == [text]
