"""Signing in and out, and refusing forms that another site made a browser send."""

from __future__ import annotations

import re
import secrets
from urllib.parse import quote

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.console.console_request import KEY_COOKIE, PERSON_COOKIE, ConsoleRequest
from turnlog.console.forms import typed_in
from turnlog.console.templating import url
from turnlog.domain.errors import Forbidden, Unauthorized

_SESSION_SECONDS = 12 * 3600
_OWN_PAGE = re.compile(r"/(console/[a-z]+)?(\?[!-~]*)?")


def refuse_forgery(page_request: ConsoleRequest) -> None:
    """Check the form's origin and its token.

    The token alone would not do: cookies ignore ports, so any other server on this host could plant one.
    """
    headers = page_request.request.headers
    if "sec-fetch-site" in headers:
        foreign = headers["sec-fetch-site"] != "same-origin"
    else:  # browsers send that header only to HTTPS and loopback
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if foreign:
        raise Forbidden(
            "This form came from another site, so nothing was done. "
            "If a proxy stands before turnlog, it must pass the Host header on."
        )
    page_request.typed = typed_in(page_request.fields)
    token = page_request.fields.get("csrf", "").partition(".")[0]
    if not secrets.compare_digest(token.encode(), page_request.token.encode()):
        raise Forbidden("This form has expired, so nothing was done. Allow cookies, and load its page again.")


def to_sign_in(page_request: ConsoleRequest) -> Response:
    scope = page_request.request.scope
    wanted = f"{scope['path']}?{scope['query_string'].decode('latin-1')}".rstrip("?")
    back = wanted if wanted != "/" else None
    return _forget_key(page_request, url("sign-in", next=back))


def sign_in_form(page_request: ConsoleRequest) -> Response:
    return page_request.page("sign_in.html") if page_request.keyring.required() else RedirectResponse("/", 303)


def sign_in(page_request: ConsoleRequest) -> Response:
    secret, person = (page_request.fields.get(name, "").strip() for name in ("key", "person"))
    try:
        page_request.identify(secret, person)
    except Unauthorized:
        return page_request.page("sign_in.html", 401, error="This key is unknown or revoked.")
    back = page_request.fields.get("next", "/")
    response = RedirectResponse(back if _OWN_PAGE.fullmatch(back) else "/", 303)
    page_request.set_cookie(response, KEY_COOKIE, secret, seconds=_SESSION_SECONDS)
    if person or page_request.cookie(PERSON_COOKIE):
        page_request.set_cookie(response, PERSON_COOKIE, quote(person, safe=""), seconds=_SESSION_SECONDS)
    return response


def sign_out(page_request: ConsoleRequest) -> Response:
    return _forget_key(page_request, url("sign-in"))


def _forget_key(page_request: ConsoleRequest, location: str) -> Response:
    response = RedirectResponse(location, 303)
    for name in (KEY_COOKIE, PERSON_COOKIE):
        if page_request.cookie(name):
            page_request.set_cookie(response, name, "", seconds=0)
    return response
