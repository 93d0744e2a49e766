"""What binds every form to what its page showed, and how a form's body is read.

To its tenant and its sign-in: the token in each form names them, and no other sign-in can send it. Tabs share their
cookies, so without this a stale tab would act on whichever tenant had signed in last.

To its call: each field that a person fills in is named `field@subject`, where the subject is the call's idempotency
key. After Back or a reload, a browser refills fields by name, so an answer can only return to the call that it was
meant for. These are also the fields that a refusal gives back.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from urllib.parse import parse_qsl

from fastapi import Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from turnlog.domain import jsonio
from turnlog.domain.errors import Conflict, InvalidRequest, TooLarge
from turnlog.services.context import Caller
from turnlog.services.settling.export_text import MOST_BYTES

_MOST_FORM_BYTES = 2 * 1024 * 1024
_MOST_UPLOAD_BYTES = MOST_BYTES + 64 * 1024  # with the other fields
_MOST_DISCARDED_BYTES = 256 * 1024 * 1024
_MOST_FIELDS = 5000

Typed = dict[str, dict[str, str]]  # by subject, and then by field


class OtherSignIn(Conflict):
    """A form was shown under another sign-in than the one that sends it."""


@dataclass
class Sent:
    fields: dict[str, str]
    files: dict[str, bytes] = field(default_factory=dict)


def sign_in_mark(caller: Caller, key_id: str | None) -> str:
    """Signing in again with the same key and name gives the same mark, so a form outlasts its session's end."""
    return f"{blake2b(jsonio.dumps([key_id, caller.actor]), digest_size=8).hexdigest()}.{caller.tenant}"


def require_same_sign_in(token: str, caller: Caller, key_id: str | None) -> None:
    shown_to = token.partition(".")[2]
    if shown_to != sign_in_mark(caller, key_id):
        tenant = shown_to.partition(".")[2]
        then = f"for the tenant {tenant}" if tenant not in ("", caller.tenant) else "under another sign-in"
        raise OtherSignIn(
            f"This form was shown {then}, and this browser is now signed in to {caller.tenant} as {caller.actor}."
        )


def typed_in(fields: Mapping[str, str]) -> Typed:
    typed: Typed = {}
    for name, value in fields.items():
        own_name, at, subject = name.partition("@")
        if at:
            typed.setdefault(subject, {})[own_name] = value
    return typed


async def read_form(request: Request, *, takes_a_file: bool) -> Sent:
    """Read a form's body, or else the query. An empty field counts as absent."""
    if request.method != "POST":
        sent = _url_encoded(request.scope["query_string"])
    elif takes_a_file and request.headers.get("content-type", "").startswith("multipart/form-data"):
        sent = await _multipart(request, await _body(request, _MOST_UPLOAD_BYTES))
    else:
        sent = _url_encoded(await _body(request, _MOST_FORM_BYTES))
    # A browser sends each line break as CRLF.
    return Sent({name: value.replace("\r\n", "\n") for name, value in sent.fields.items() if value}, sent.files)


async def _body(request: Request, most: int) -> bytes:
    """A browser shows no answer until it has sent everything, so what is too large is read on, and discarded."""
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            if (size := size + len(chunk)) <= most:
                chunks.append(chunk)
            elif size > _MOST_DISCARDED_BYTES:
                break
    except ClientDisconnect:
        raise InvalidRequest("The connection closed before the whole form had come.") from None
    if size > most:
        raise TooLarge(f"The form is larger than {most // 2**20} MiB. Go back, and send less at once.")
    return b"".join(chunks)


def _url_encoded(data: bytes) -> Sent:
    try:
        return Sent(dict(parse_qsl(data.decode(), errors="strict", max_num_fields=_MOST_FIELDS)))
    except ValueError:
        raise InvalidRequest("The fields are not URL-encoded UTF-8, or are too many.") from None


async def _multipart(request: Request, body: bytes) -> Sent:
    async def stream() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, stream(), max_files=1, max_fields=10, max_part_size=len(body))
    parser.spool_max_size = len(body)  # so that no export is written to the server's disk
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError):
        raise InvalidRequest("The upload cannot be read. Go back, and choose the file again.") from None
    sent = Sent({})
    for name, value in form.items():
        if isinstance(value, str):
            sent.fields[name] = value
        elif value.filename:
            sent.files[name] = await value.read()
    await form.close()
    return sent
