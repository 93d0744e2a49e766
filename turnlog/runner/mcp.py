"""The tools of an MCP server, as tools of the runner. The `mcp` package is imported only when they are asked for."""

from __future__ import annotations

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from turnlog.domain.errors import ConfigurationError, quoted
from turnlog.runner.callbacks import logger, one_line
from turnlog.runner.retries import Retry
from turnlog.runner.tools import Tool, ToolContext, ToolError

if TYPE_CHECKING:
    from mcp import Client, ClientSession
    from mcp.types import Tool as ListedTool

    # All or none of a server's tools, those of these names, or those that a function picks.
    Choice = bool | Collection[str] | Callable[[ListedTool], bool]

IDEMPOTENCY_KEY = "turnlog/idempotency-key"  # in each request's `_meta`
_MOST_PAGES = 1000
_MOST_TOOLS = 10_000
_LONGEST_NAME = 64
_LONGEST_PREFIX = 32
_NEVER = Retry()


async def mcp_tools(
    session: Client | ClientSession,
    *,
    prefix: str = "",
    include: Choice = True,
    exclude: Choice = False,
    needs_approval: Choice = False,
    retry: Retry | Mapping[str, Retry] | Callable[[ListedTool], Retry] = _NEVER,
    timeout_seconds: float | None = 300,
) -> list[Tool]:
    """List the tools of an open MCP session, which must stay open while they are used.

    The options name tools as the server does, without `prefix`. The server's hints, such as `readOnlyHint`, decide
    nothing. `timeout_seconds` bounds each attempt of a call, and this listing.
    """
    try:
        import_module("turnlog.runner.mcp_results")
    except ImportError as error:
        raise ConfigurationError("mcp_tools needs version 2.4 or later of mcp: pip install 'turnlog[mcp]'.") from error
    if not isinstance(prefix, str) or not re.fullmatch(rf"[A-Za-z0-9_-]{{0,{_LONGEST_PREFIX}}}", prefix):
        raise ConfigurationError(f"A prefix is up to {_LONGEST_PREFIX} letters, digits, _ or -, not {quoted(prefix)}.")
    if timeout_seconds is not None and not timeout_seconds > 0:
        raise ConfigurationError("timeout_seconds must be above 0, or None.")
    async with asyncio.timeout(timeout_seconds):
        listed = await _list(session)
    chosen = _chosen("include", include, listed) - _chosen("exclude", exclude, listed)
    guarded = _chosen("needs_approval", needs_approval, listed)
    if isinstance(retry, Mapping):
        _chosen("retry", retry.keys(), listed)

    def make(found: ListedTool, name: str) -> Tool:
        given = retry(found) if callable(retry) else retry
        policy = given.get(found.name, _NEVER) if isinstance(given, Mapping) else given
        return Tool(
            _caller(session, found.name, policy),
            name=name,
            description=found.description or found.title,
            parameters={"properties": {}} | found.input_schema,  # OpenAI refuses an object schema that has none
            needs_approval=found.name in guarded,
            retry=policy,
            timeout_seconds=timeout_seconds,
        )

    return [make(listed[own], name) for own, name in _names(prefix, listed).items() if own in chosen]


async def _list(session: Client | ClientSession) -> dict[str, ListedTool]:
    from mcp import Client, ClientSession
    from mcp.types import PaginatedRequestParams

    if not isinstance(session, Client | ClientSession):
        raise ConfigurationError(f"mcp_tools takes an open mcp.Client or ClientSession, not {type(session).__name__}.")
    listed: dict[str, ListedTool] = {}
    cursor: str | None = None
    seen: set[str | None] = set()
    while cursor not in seen and len(seen) < _MOST_PAGES:
        seen.add(cursor)
        if isinstance(session, Client):
            page = await session.list_tools(cursor=cursor)
        else:
            page = await session.list_tools(params=PaginatedRequestParams(cursor=cursor))
        listed |= {found.name: found for found in page.tools}
        if len(listed) > _MOST_TOOLS:
            raise ConfigurationError(f"The MCP server lists more than {_MOST_TOOLS} tools.")
        if not (cursor := page.next_cursor):
            return listed
    raise ConfigurationError(f"The MCP server's list of tools repeats a page, or has more than {_MOST_PAGES} pages.")


def _chosen(option: str, choice: Choice, listed: Mapping[str, ListedTool]) -> set[str]:
    if isinstance(choice, bool):
        return set(listed) if choice else set()
    if callable(choice):
        return {name for name, found in listed.items() if choice(found)}
    if isinstance(choice, str) or not isinstance(choice, Collection):
        raise ConfigurationError(f"{option} is True, False, a list of names, or a function of an MCP tool.")
    for name in choice:
        if name not in listed:  # a misspelt name must not leave a tool without its approval
            known = one_line(", ".join(listed)) or "none"
            raise ConfigurationError(f"{option} names {quoted(name)}, which the MCP server lacks. It has: {known}.")
    return set(choice)


def _names(prefix: str, listed: Collection[str]) -> dict[str, str]:
    """Give each tool a name that providers accept.

    Stored calls find their tool by name, so a name never depends on the order of the list. If two tools would share
    a name, neither keeps it: a stored call of that name could otherwise reach the wrong one.
    """
    plain = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in listed}
    uses = Counter(plain.values())

    def fitted(own: str, name: str) -> str:
        if uses[name] == 1 and 0 < len(name) <= _LONGEST_NAME and own.isascii():
            return name
        mark = "_" + hashlib.sha256(own.encode(errors="surrogatepass")).hexdigest()[:8]
        return name[: _LONGEST_NAME - len(mark)] + mark

    return {own: fitted(own, name) for own, name in plain.items()}


def _caller(session: Client | ClientSession, name: str, retry: Retry) -> Callable[..., Any]:
    from turnlog.runner.mcp_results import error_text, failure, output

    # The context's name keeps clear of the server's own properties, among which `context` is common.
    async def call(*, _turnlog_context: ToolContext | None = None, **arguments: Any) -> Any:
        meta: Any = _turnlog_context and {IDEMPOTENCY_KEY: _turnlog_context.idempotency_key}
        try:
            result = await session.call_tool(name, arguments, meta=meta)
        except Exception as error:
            logger.warning("The call of the MCP tool %s failed: %s", quoted(name), one_line(repr(error)))
            raise failure(error, may_repeat=retry.policy != "never") from error
        if result.is_error:
            raise ToolError(error_text(result))
        return await output(result, _turnlog_context)

    return call
