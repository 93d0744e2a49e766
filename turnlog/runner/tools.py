"""Tools: plain functions, with a schema and a policy."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, TypedDict, Unpack, get_args, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from turnlog.client.async_conversation import AsyncConversation, AsyncTurn
from turnlog.domain import jsonio
from turnlog.domain.commands import ReportAttempt, checked
from turnlog.domain.errors import ConfigurationError, InvalidRequest, quoted
from turnlog.domain.events import FailureKind
from turnlog.domain.results import Call
from turnlog.runner.retries import Failure, Retry
from turnlog.services.operations.redaction import REPLACEMENT, RedactionReceipt
from turnlog.services.repair.reconcilers.questions import ReconcilerFunction

Function = Callable[..., Any]
_NEVER = Retry()


class ToolError(Exception):
    """A failure that the model may read. `safe` says that trying again can do no harm.

    `scenario` names a recovery recipe to follow once the response's calls have closed.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: FailureKind = "execution",
        safe: bool = False,
        retry_after: float | None = None,
        scenario: str | None = None,
    ) -> None:
        super().__init__(message)
        if kind not in get_args(FailureKind):
            raise ConfigurationError(f"A failure's kind is one of {', '.join(get_args(FailureKind))}.")
        hint = None if retry_after is None else max(0.0, retry_after)
        self.failure = Failure(kind, str(message), "safe" if safe else "never", hint)
        self.scenario = scenario


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Given to a tool's parameter of this type, which the model does not see."""

    conversation_id: str
    turn_id: str
    call_key: str
    attempt: int
    max_attempts: int
    idempotency_key: str  # the same on every attempt, and after a crash
    context: Any  # what the caller gave to `run`
    _turn: AsyncTurn | None = field(default=None, repr=False, compare=False)
    _child: Callable[[str], Awaitable[AsyncConversation]] | None = field(default=None, repr=False, compare=False)

    @property
    def tenant(self) -> str | None:
        """The conversation's. It is None on a server, where the key names it."""
        return None if self._turn is None else self._turn.tenant

    @property
    def stopped(self) -> bool:
        """Whether the turn was stopped. An async tool is then cancelled; one on a thread can look here."""
        return self._turn is not None and self._turn.cancelled

    async def child(self, name: str = "") -> AsyncConversation:
        """Make a conversation for a sub-agent, which stops when this call does. Every attempt gets the same one.

        If the tool may be retried, a runner's `run` in it resumes the task that an earlier attempt had given.
        """
        if self._child is None:
            raise ConfigurationError("Only a context that a runner has made can make a child conversation.")
        return await self._child("/".join(filter(None, (self.conversation_id[:100], self.call_key, name))))

    async def redact(self, texts: Sequence[str], replacement: str = REPLACEMENT) -> RedactionReceipt:
        """Redact the conversation as this turn, which goes on. `chat.redact` would end it."""
        if self._turn is None:
            raise ConfigurationError("Only a context that a runner has made can redact its conversation.")
        return await self._turn.redact(texts, replacement)


@dataclass(frozen=True, slots=True)
class Effect:
    """An event to publish when a tool has succeeded. Its data are `data(arguments, output)`, or the arguments."""

    name: str
    data: Callable[[dict[str, Any], Any], Any] | None = None

    def __post_init__(self) -> None:
        try:
            checked(ReportAttempt, {"effect": self.name or "", "output": ""})
        except InvalidRequest as error:
            raise ConfigurationError(f"An effect cannot be named {quoted(self.name)}. {error.detail}") from None


class Tool:
    """`@tool` and `@client_tool` make one. Calling it calls the function."""

    def __init__(
        self,
        function: Function,
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        retry: Retry = _NEVER,
        timeout_seconds: float | None = 300,
        serial: bool = False,
        needs_approval: bool = False,
        effect: Effect | None = None,
        on_client: bool = False,
        reconcile: ReconcilerFunction | None = None,
        enqueue: Callable[[Call], object] | None = None,
    ) -> None:
        self.function = function
        self.name: str = name or getattr(function, "__name__", "") or ""
        self.description = description or inspect.getdoc(function) or ""
        self.retry = retry
        self.timeout_seconds = timeout_seconds
        self.serial = serial
        self.needs_approval = needs_approval
        self.effect = effect
        self.on_client = on_client
        self.reconcile = reconcile
        self.enqueue = enqueue
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ConfigurationError(f"A tool's name is 1 to 64 letters, digits, _ or -, not {quoted(self.name)}.")
        if not isinstance(retry, Retry) or not isinstance(effect, Effect | None):
            raise ConfigurationError(f'The tool {self.name} takes retry=Retry("safe") and effect=Effect("name").')
        if not all(given is None or callable(given) for given in (reconcile, enqueue)):
            raise ConfigurationError(f"reconcile and enqueue of the tool {self.name} must be functions of a call.")
        if enqueue is not None and (needs_approval or on_client or serial or effect or retry != _NEVER):
            raise ConfigurationError(
                f"A queue's worker runs the tool {self.name}, so it takes no needs_approval, serial, effect or retry."
            )
        if timeout_seconds is not None and not timeout_seconds > 0:
            raise ConfigurationError(f"The timeout of the tool {self.name} must be above 0, or None.")
        try:
            taken = _read_signature(self.name, function, any_names=parameters is not None)
            self._context_parameters = [p.name for p in taken if p.annotation in (ToolContext, ToolContext | None)]
            if parameters is None:
                model = _arguments_model(self.name, [p for p in taken if p.name not in self._context_parameters])
                self.parameters: dict[str, Any] = model.model_json_schema()
                self._check_arguments: Callable[[str], dict[str, Any]] = partial(_validate, model)
            else:
                from turnlog.runner.schemas import SchemaArguments  # jsonschema is slow to import

                arguments = SchemaArguments(self.name, parameters, function, taken, self._context_parameters)
                self.parameters, self._check_arguments = arguments.schema, arguments.read
        except (PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0]
            raise ConfigurationError(f"The parameters of the tool {self.name} have no JSON schema: {cause}") from None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def _read_arguments(self, text: str | None) -> dict[str, Any]:
        """Check the arguments as the model wrote them. Raises `InvalidRequest`, with words for the model."""
        if not isinstance(jsonio.parse(text := (text or "").strip() or "{}"), dict):
            raise InvalidRequest("The arguments must be a JSON object.")
        return self._check_arguments(jsonio.without_surrogates(text))

    def _bind(self, arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        return arguments | dict.fromkeys(self._context_parameters, context)


class _Options(TypedDict, total=False):
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON schema, in place of the one that the type hints give
    needs_approval: bool


class _ServerOptions(_Options, total=False):
    retry: Retry
    timeout_seconds: float | None  # for each attempt
    serial: bool  # it runs alone, after the calls before it
    effect: Effect
    reconcile: ReconcilerFunction  # finds out what became of a call whose worker died
    enqueue: Callable[[Call], object]  # hands the call to a queue, in place of running it


@overload
def tool(function: Function, /, **options: Unpack[_ServerOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[_ServerOptions]) -> Callable[[Function], Tool]: ...
def tool(function: Function | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Make a tool of a sync or async function. Its type hints are the schema, and its docstring the description."""
    return (lambda later: Tool(later, **options)) if function is None else Tool(function, **options)


@overload
def client_tool(function: Function, /, **options: Unpack[_Options]) -> Tool: ...
@overload
def client_tool(**options: Unpack[_Options]) -> Callable[[Function], Tool]: ...
def client_tool(function: Function | None = None, /, **options: Any) -> Tool | Callable[[Function], Tool]:
    """Declare a tool that a client, such as a browser, claims and answers. The function's body never runs."""
    options["on_client"] = True
    return tool(**options) if function is None else tool(function, **options)


def _read_signature(name: str, function: Function, *, any_names: bool) -> list[inspect.Parameter]:
    """The function's parameters. `any_names` allows `**kwargs`."""
    parameters = list(inspect.signature(function, eval_str=True).parameters.values())
    for parameter in parameters:
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not by_name and not (any_names and parameter.kind is parameter.VAR_KEYWORD):
            raise ConfigurationError(f"The tool {name} must take each argument by name, unlike `{parameter}`.")
    return parameters


def _arguments_model(name: str, parameters: Sequence[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in parameters:
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, because pydantic keeps names such as `schema`, `copy` and `_x` for itself.
        named = Field(alias=parameter.name)
        if isinstance(default, FieldInfo):
            fields[f"a{parameter.name}"] = Annotated[hint, default, named]
        else:
            fields[f"a{parameter.name}"] = (Annotated[hint, named], default)
    return create_model(name, __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **fields)


def _validate(model: type[BaseModel], text: str) -> dict[str, Any]:
    try:
        valid = model.model_validate_json(text)
    except ValidationError as error:
        faults = [f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors(include_input=False)[:10]]
        raise InvalidRequest(f"{'; '.join(faults)}.") from None
    return {name[1:]: value for name, value in valid.__dict__.items()}
