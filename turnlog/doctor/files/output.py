"""Writing files whole or not at all, and JSON that a terminal or a careless line splitter leaves alone."""

from __future__ import annotations

import codecs
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError

# DEL, the C1 controls and the two Unicode line breaks. JSON allows them only inside strings, where an escape
# means the same.
_UNRULY = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


def json_line(value: Any) -> bytes:
    return tame(jsonio.dumps(value).lstrip()) + b"\n"


def tame(json: bytes) -> bytes:
    if json.isascii() and b"\x7f" not in json:
        return json
    return _UNRULY.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), json)


def write_json(path: str | None, pieces: Iterable[bytes], encoding: str = "utf-8") -> None:
    """Write pieces of UTF-8 to a file, or to standard output for None or `-`, in another encoding if need be."""
    encoder = codecs.getincrementalencoder(encoding)("surrogatepass")
    with open_output(path) as file:
        terminal = file.isatty()
        for piece in pieces:
            if terminal:
                piece = tame(piece)
            elif encoding != "utf-8":
                piece = encoder.encode(piece.decode("utf-8", "surrogatepass"))
            file.write(piece)


@contextmanager
def open_output(path: str | None) -> Iterator[BinaryIO]:
    try:
        if path is None or path == "-":
            stream = sys.stdout.buffer
            yield stream
            stream.flush()
        elif os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device, which must not be replaced
            with open(path, "wb") as file:
                yield file
        else:
            with _replacing(os.path.realpath(path)) as file:
                yield file
    except BrokenPipeError:
        raise  # the reader has seen enough, as `head` does; the command line ends quietly
    except OSError as error:
        raise ConfigurationError(f"Cannot write {path or 'the output'}: {error.strerror}.") from None


def same_file(one: str | None, other: str) -> bool:
    try:
        return one is not None and os.path.samefile(one, other)
    except OSError:
        return False


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """Write beside the file and then rename, so that a crash or a full disk leaves the old one as it was."""
    temporary = os.path.join(os.path.dirname(path), f".turnlog-{os.urandom(6).hex()}.tmp")
    old = os.stat(path) if os.path.exists(path) else None
    mode = stat.S_IMODE(old.st_mode) if old else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            with suppress(OSError, AttributeError):  # only root may give a file away, and Windows cannot
                os.chown(temporary, old.st_uid, old.st_gid)
            os.chmod(temporary, mode)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
