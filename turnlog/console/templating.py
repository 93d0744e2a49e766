"""Templates, their filters, the static files, and the headers that keep text from ever running."""

from __future__ import annotations

from datetime import datetime
from functools import cache
from hashlib import blake2b
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from turnlog.console.clipping import MOST_CHARACTERS
from turnlog.domain.ids import minted_version
from turnlog.domain.jsonio import without_surrogates
from turnlog.domain.times import SECOND, from_datetime, to_datetime
from turnlog.projections.messages.marks import message_version

HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",  # with no-referrer, a form's Origin would be null
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
_STATIC = {
    "console.css": "text/css",
    "timeline.css": "text/css",
    "settling.css": "text/css",
    "icon.svg": "image/svg+xml",
}


def render(template: str, values: dict[str, Any]) -> str:
    return without_surrogates(_environment().get_template(template).render(values))


def url(page: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return (f"/console/{page}" if page else "/") + (f"?{given}" if given else "")


def duration(micros: float) -> str:
    """Give a length of time in its two largest units."""
    seconds = max(0, micros) / SECOND
    if seconds < 1:
        return f"{int(seconds * 1000)}ms"
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    for unit, size, smaller, part in (("d", 86_400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if seconds >= size:
            whole, rest = divmod(int(seconds), size)
            return f"{whole}{unit} {rest // part}{smaller}" if rest >= part else f"{whole}{unit}"
    return f"{int(seconds)}s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


async def static_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _STATIC:
        raise HTTPException(404)
    headers = HEADERS | {"cache-control": "public, max-age=31536000, immutable"}  # its address holds its hash
    return Response(_static(name), headers=headers, media_type=_STATIC[name])


@cache
def _static(name: str) -> bytes:
    return files(__package__).joinpath("static", name).read_bytes()


@cache
def _static_url(name: str) -> str:
    return url(f"static/{name}", v=blake2b(_static(name), digest_size=6).hexdigest())


def _micros(time: int | datetime) -> int:
    return from_datetime(time) if isinstance(time, datetime) else time


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
    )
    environment.globals.update(url=url, static=_static_url, MOST_CHARACTERS=MOST_CHARACTERS)
    environment.filters.update(
        duration=duration,
        plural=plural,
        micros=_micros,
        message_version=message_version,
        minted_version=minted_version,
        number="{:,}".format,
        utc=lambda time, layout="%Y-%m-%d %H:%M:%S UTC": to_datetime(_micros(time)).strftime(layout),
        words=lambda name: name.replace("_", " "),
    )
    return environment
