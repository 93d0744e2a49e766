"""Signing in and out, and refusing forms that another site made a browser send."""

from __future__ import annotations

import re
import secrets

from fastapi import Response
from fastapi.responses import RedirectResponse

from turnlog.api.console.templating import url
from turnlog.api.console.visit import KEY_COOKIE, Visit
from turnlog.domain.errors import Forbidden, Unauthorized

_SESSION_SECONDS = 12 * 3600
_OWN_PAGE = re.compile(r"/(console/[a-z]+)?(\?[!-~]*)?")


def refuse_forgery(visit: Visit) -> None:
    """Check the form's origin and its token.

    The token alone would not do: cookies ignore ports, so any other server on this host could plant one.
    """
    headers = visit.request.headers
    if "sec-fetch-site" in headers:
        foreign = headers["sec-fetch-site"] != "same-origin"
    else:  # browsers send that header only to HTTPS and loopback
        foreign = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    if foreign:
        raise Forbidden(
            "This form came from another site, so nothing was done. "
            "If a proxy stands before turnlog, it must pass the Host header on."
        )
    if not secrets.compare_digest(visit.fields.get("csrf", "").encode(), visit.token.encode()):
        raise Forbidden("This form has expired, so nothing was done. Allow cookies, and load its page again.")


def to_sign_in(visit: Visit) -> Response:
    scope = visit.request.scope
    wanted = f"{scope['path']}?{scope['query_string'].decode('latin-1')}".rstrip("?")
    back = wanted if scope["method"] != "POST" and wanted != "/" else None
    return _forget_key(visit, url("sign-in", next=back))


def sign_in_form(visit: Visit) -> Response:
    return visit.page("sign_in.html") if visit.keyring.required() else RedirectResponse("/", 303)


def sign_in(visit: Visit) -> Response:
    secret = visit.fields.get("key", "").strip()
    try:
        visit.keyring.authenticate(secret)
    except Unauthorized:
        return visit.page("sign_in.html", 401, error="This key is unknown or revoked.")
    back = visit.fields.get("next", "/")
    response = RedirectResponse(back if _OWN_PAGE.fullmatch(back) else "/", 303)
    visit.set_cookie(response, KEY_COOKIE, secret, seconds=_SESSION_SECONDS)
    return response


def sign_out(visit: Visit) -> Response:
    return _forget_key(visit, url("sign-in"))


def _forget_key(visit: Visit, location: str) -> Response:
    response = RedirectResponse(location, 303)
    if visit.cookie(KEY_COOKIE):
        visit.set_cookie(response, KEY_COOKIE, "", seconds=0)
    return response
