"""What the providers on the official SDKs share.

The SDK brings credentials, transport and error types. Its typed `create` methods are passed over for its
`post`, because they walk every message of the history, and its stream helpers for the raw events, because they
turn cut-off JSON into plausible calls.
"""

from __future__ import annotations

import importlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Protocol

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError
from turnlog.runner.providers.base import Listener, Provider, ProviderError, Reply, Request
from turnlog.runner.providers.errors import DEGRADED, classify

_END = object()
_NOT_A_STREAM = ("application/json", "text/html")


class Assembler(Protocol):
    def feed(self, event: dict[str, Any]) -> tuple[str, str]:
        """Take in a stream's event, and return the text and the reasoning that it adds."""

    def reply(self) -> Reply | None:
        """Return the response, or None if its final event has not come."""


class SdkProvider(Provider):
    _package: ClassVar[str]  # also the name of turnlog's extra
    _client_class: ClassVar[str]
    _path: ClassVar[str]
    _history_field: ClassVar[str] = "messages"
    _request_options: ClassVar[Mapping[str, Any]] = {}

    def __init__(
        self,
        model: str,
        *,
        client: Any = None,
        options: Mapping[str, Any] | None = None,
        name: str | None = None,
        profile: str | None = None,
    ) -> None:
        """`client` is the SDK's async client. `options` are fields of each request's body; None takes one out."""
        package = self._package
        try:
            self._sdk = importlib.import_module(package)
        except ImportError:
            raise ConfigurationError(f"This provider needs its SDK: pip install 'turnlog[{package}]'.") from None
        plain = getattr(self._sdk, self._client_class)
        try:
            client = plain() if client is None else client
        except Exception as error:
            raise ConfigurationError(f"{package}.{self._client_class}() cannot be made: {error}") from error
        if not hasattr(client, "__aenter__"):
            raise ConfigurationError(f"The client must be an async one, such as {package}.{self._client_class}.")
        self.model, self.name, self.profile = model, name or package, profile or self._profile_of(client)
        self._options = dict(options or {})
        self._client = client.with_options(max_retries=0)  # a retry is the turn's decision, and goes on record
        self._takes_bytes = type(client) is plain  # Azure's, Bedrock's and Vertex's clients rewrite the body

    @abstractmethod
    def _fields(self, request: Request) -> dict[str, Any]:
        """The body, without the model and the history."""

    @abstractmethod
    def _assembler(self) -> Assembler: ...

    @abstractmethod
    def _read(self, body: dict[str, Any]) -> Reply:
        """Read a response that came whole."""

    def _profile_of(self, client: Any) -> str | None:
        """The profile to use when none is given."""
        return None

    def _history(self, request: Request) -> bytes:
        return request.messages_json

    async def respond(self, request: Request, listener: Listener) -> Reply:
        payload = self._payload(request)
        with self._classified():
            response = await self._client.post(
                self._path,
                cast_to=object,
                options=self._request_options,
                stream=request.stream,
                stream_cls=self._sdk.AsyncStream[object],
                **payload,
            )
            if not request.stream:
                if response.get("error"):
                    raise classify(response)
                return self._read(response)
        assembler = self._assembler()
        async with response:
            while True:
                with self._classified():
                    if (event := await anext(response, _END)) is _END:
                        reply = assembler.reply()
                        break
                    added = assembler.feed(event)  # type: ignore[arg-type]
                await listener(event, *added)
        if reply is None:
            if (kind := response.response.headers.get("content-type", "")).startswith(_NOT_A_STREAM):
                advice = "Check the base URL, or set streaming=False if the server cannot stream."
                raise ProviderError(f"The server answered with {kind}, and not with a stream. {advice}", DEGRADED)
            raise ProviderError("The stream ended without its final event.", DEGRADED)
        return reply

    def _payload(self, request: Request) -> dict[str, Any]:
        fields = {"model": self.model} | self._fields(request) | self._options | request.options
        fields = {name: value for name, value in fields.items() if value is not None} | {"stream": request.stream}
        if not request.stream:
            fields.pop("stream_options", None)
        head = jsonio.dumps(fields).lstrip()[:-1]
        body = b"".join((head, b',"', self._history_field.encode(), b'":', self._history(request), b"}"))
        return {"content": body} if self._takes_bytes else {"body": jsonio.parse(body)}

    @contextmanager
    def _classified(self) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIConnectionError as error:  # a timeout is one too
            raise ProviderError(f"{type(error).__name__}: {error}", DEGRADED) from error
        except self._sdk.APIStatusError as error:
            status = None if error.status_code == 200 else error.status_code
            raise classify(error.body, status, error.response.headers) from error
        except self._sdk.APIError as error:
            raise classify(error.body) from error
        except (ValueError, LookupError, AttributeError) as error:
            raise ProviderError(f"The response cannot be read: {type(error).__name__}: {error}", DEGRADED) from error
        except TypeError as error:  # also how an SDK says that it has no credentials
            raise ProviderError(f"TypeError: {error}", down="authentication" in str(error)) from error


class OpenAIProvider(SdkProvider):
    _package = "openai"
    _client_class = "AsyncOpenAI"
    _request_options: ClassVar[Mapping[str, Any]] = {"security": {"bearer_auth": True}}  # never the admin key

    def _profile_of(self, client: Any) -> str | None:
        """OpenAI's own limits apply on its own hosts, and not on the other servers that speak its APIs."""
        return "openai" if f".{client.base_url.host}".endswith((".api.openai.com", ".openai.azure.com")) else None
