"""One request to the console: who asks, with which fields, and the page that answers."""

from __future__ import annotations

import logging
import re
import secrets
from collections.abc import Callable, Collection
from functools import cached_property
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from fastapi import Request, Response

from turnlog.console import forms
from turnlog.console.queries.conversations import Summaries
from turnlog.console.templating import render
from turnlog.domain.commands import C, checked
from turnlog.domain.errors import InvalidRequest, TurnlogError, Unauthorized, quoted
from turnlog.services.api_keys import Keyring, id_in
from turnlog.services.context import DEFAULT_TENANT, Caller
from turnlog.services.engine import Engine
from turnlog.services.operations.base import Address, Operation, R
from turnlog.services.read_log import Read, conversations_in

logger = logging.getLogger("turnlog.api")

KEY_COOKIE, PERSON_COOKIE, TOKEN_COOKIE = "turnlog_key", "turnlog_person", "turnlog_csrf"
_KEYLESS = Caller(DEFAULT_TENANT, "console", "admin")
_TITLES = {403: "This is not allowed", 404: "Not found", 503: "Try again shortly"}


class ConsoleRequest:
    def __init__(self, request: Request, engine: Engine, keyring: Keyring, reap_every: float, read: Read) -> None:
        self.request = request
        self.engine = engine
        self.keyring = keyring
        self.reap_every = reap_every  # seconds
        self.read = read
        self.fields: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self.typed: forms.Typed = {}  # what a person filled in, once the form is known to come from this site
        self._known_caller: Caller | None = None  # an error's page must not ask the database again

    @cached_property
    def caller(self) -> Caller:
        """The key is checked on every request, so any replica can answer and a revocation ends the session."""
        if not self.keyring.required():
            self.read.admit(_KEYLESS)
            return _KEYLESS
        if not (secret := self.cookie(KEY_COOKIE)):
            raise Unauthorized("Sign in with an API key.")
        return self.identify(secret, unquote(self.cookie(PERSON_COOKIE)))

    def identify(self, secret: str, person: str) -> Caller:
        self.read.key_id = id_in(secret)
        self.read.admit(caller := self.keyring.authenticate(secret))
        if not person:
            return caller
        self.engine.limits.check_id("name", person)
        self.read.actor = person
        return caller.acting_for(person)

    def answer(self, view: Callable[[ConsoleRequest], Response], *, is_public: bool) -> Response:
        """Find out who asks before any field is judged, so that a stranger is only ever asked to sign in."""
        if not is_public:
            self._known_caller = self.caller
            if self.request.method == "POST":
                forms.require_same_sign_in(self.fields["csrf"], self.caller, self.read.key_id)
        return view(self)

    @cached_property
    def token(self) -> str:
        """What this browser's forms must repeat. Another site cannot read it."""
        held = self.cookie(TOKEN_COOKIE)
        return held if re.fullmatch(r"[0-9a-f]{32}", held) else secrets.token_hex(16)

    @property
    def origin(self) -> str:
        return f"{'https' if self._is_https else 'http'}://{self.request.url.netloc}"

    def required(self, name: str) -> str:
        if name not in self.fields:
            raise InvalidRequest(f"This page needs {name}=… in its address. The link may have been cut short.")
        return self.fields[name]

    def number(self, name: str) -> int | None:
        text = self.fields.get(name)
        if text is not None and not re.fullmatch(r"[0-9]{1,9}", text):
            raise InvalidRequest(f"The {name} must be a whole number from 0 to 999999999, and {quoted(text)} is not.")
        return None if text is None else int(text)

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        text = self.fields.get(name)
        if text is not None and text not in choices:
            raise InvalidRequest(f"There is no {name} {quoted(text)}. Choose one of {', '.join(choices)}.")
        return text

    def run(
        self, operation: Operation[C, R], conversation: str | None = None, call: str | None = None, /, **given: Any
    ) -> R:
        """Run an operation as the visitor. A field that is None keeps its default."""
        caller = self.caller
        if call is not None:
            self.engine.limits.check_id("call", call)
        command = checked(operation.command, {name: value for name, value in given.items() if value is not None})
        result = operation.run(self.engine, caller, Address(conversation, call), command)
        self.read.show(result.by_id if isinstance(result, Summaries) else conversations_in(result))
        return result

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        caller = self._known_caller
        values |= {
            "caller": caller,
            "keyless": caller is _KEYLESS,
            "token": f"{self.token}.{forms.sign_in_mark(caller, self.read.key_id)}" if caller else self.token,
            "typed": self.typed,
            "fields": self.fields,
            "now": self.engine.database.estimate_now(),
            "stale_after": self.engine.rules.stale_after,
        }
        response = Response(render(template, values), status, media_type="text/html")
        if self.token != self.cookie(TOKEN_COOKIE):
            self.set_cookie(response, TOKEN_COOKIE, self.token)
        return response

    def error_page(self, error: TurnlogError) -> Response:
        if error.status >= 500:
            logger.error("%s", error.detail)
        title = _TITLES.get(error.status, HTTPStatus(error.status).phrase)
        if self.request.method == "POST":
            title = "Nothing was saved" if error.status < 500 else "This may not have been saved"
        elif isinstance(error, InvalidRequest):
            title = "This address cannot be used"
        return self.page(
            "error.html",
            error.status,
            title=title,
            error=error.detail,
            is_signed_out=isinstance(error, Unauthorized),
            is_own_form=not isinstance(error, forms.OtherSignIn),
        )

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str, *, seconds: int | None = None) -> None:
        # Lax, so that a link from an alert opens signed in. No GET changes anything.
        response.set_cookie(
            self._cookie_name(name), value, seconds, secure=self._is_https, httponly=True, samesite="lax"
        )

    def _cookie_name(self, name: str) -> str:
        return f"__Host-{name}" if self._is_https else name  # a sibling domain cannot set one with this prefix

    @property
    def _is_https(self) -> bool:
        # A proxy's word can be taken unchecked, since it only makes the cookies stricter.
        forwarded = self.request.headers.get("x-forwarded-proto", "").partition(",")[0].strip()
        return "https" in (self.request.scope["scheme"], forwarded)
