"""Several providers, of which a turn uses the first that is not down."""

from __future__ import annotations

from turnlog.domain.errors import ConfigurationError, InvalidRequest, quoted
from turnlog.formats import get_format
from turnlog.runner.providers.base import Provider


class Fallback:
    """Give a `Runner` this in place of one provider. A turn goes on to the next provider when one is down.

    Each has its own retries, format and context window. Every run starts with the first.
    """

    def __init__(self, *providers: Provider) -> None:
        if not providers:
            raise ConfigurationError("A Fallback needs its providers: Fallback(first, second).")
        for position, provider in enumerate(providers, 1):
            if fault := _fault(provider):  # found now, and not in the outage that first needs this provider
                raise ConfigurationError(f"Argument {position} of the Fallback {fault}")
        self.providers = providers


def providers_of(given: Provider | Fallback) -> tuple[Provider, ...]:
    if isinstance(given, Fallback):
        return given.providers
    if not isinstance(given, Provider):
        raise ConfigurationError('The first argument must be a provider, such as OpenAIChat("model").')
    return (given,)


def _fault(provider: object) -> str | None:
    if isinstance(provider, Fallback):
        return "is a Fallback itself. List all the providers in one."
    if not isinstance(provider, Provider):
        return f'is {quoted(type(provider).__name__)}. Each must be one provider, such as OpenAIChat("model").'
    for attribute in ("name", "model", "format"):
        if not isinstance(value := getattr(provider, attribute, None), str) or not value:
            return f"needs a text as its `{attribute}`."
    try:
        get_format(provider.format).renderer(provider.profile)
    except InvalidRequest as error:
        return f"cannot be used: {error.detail}"
    return None
