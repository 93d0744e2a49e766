"""Checking the reply of a host's own provider class, and making it plain JSON."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError, InvalidMessage, InvalidRequest, LimitExceeded
from turnlog.domain.limits import MOST_DEPTH
from turnlog.domain.results import Usage
from turnlog.formats import get_format
from turnlog.runner.messages import visible_text
from turnlog.runner.providers.base import Provider, ProviderError, Reply
from turnlog.runner.providers.errors import DEGRADED
from turnlog.runner.providers.sdk import SdkProvider


def plain_reply(provider: Provider, reply: Reply) -> Reply:
    """Turn an SDK's objects into JSON, and fill in a missing `text`. Raises `InvalidRequest`."""
    if isinstance(provider, SdkProvider):
        return reply
    if not isinstance(reply.messages, list | tuple):
        raise InvalidMessage("messages must be a list. Put a single message in brackets.")
    messages = [jsonio.loads(jsonio.dumps_checked(message, MOST_DEPTH)) for message in reply.messages]
    roles = {entry.role for message in messages for entry in get_format(provider.format).read_new(message)}
    if messages and "model" not in roles:
        raise InvalidMessage("none of its messages has the model's role.")
    reason: object = reply.finish_reason
    return replace(
        reply,
        messages=messages,
        text=reply.text or "".join(visible_text(provider.format, message) for message in messages),
        reasoning=reply.reasoning or "",
        finish_reason=reason.value if isinstance(reason, Enum) else reply.finish_reason,
    )


def require_reply(provider: Provider, reply: object) -> Reply:
    if not isinstance(reply, Reply) or not isinstance(reply.usage, Usage):
        advice = "Its `usage` is a Usage, and the provider's own object goes into `raw_usage`."
        raise ConfigurationError(f"{type(provider).__name__}.respond must return a Reply. {advice}")
    return reply


def cannot_store(provider: Provider, error: InvalidRequest) -> Exception:
    """What a server sent may be sound the next time. A mistake in a provider class is no outage, and would recur."""
    if isinstance(provider, SdkProvider) or isinstance(error, LimitExceeded):
        return ProviderError(f"The response cannot be stored: {error.detail}", DEGRADED)
    name = type(provider).__name__
    return ConfigurationError(f"{name} returned a Reply that cannot be stored as {provider.format}: {error.detail}")
