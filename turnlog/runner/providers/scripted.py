"""Providers that follow a script or a function, for tests of the code around a model."""

from __future__ import annotations

import re
import secrets
from collections import deque
from collections.abc import Callable
from typing import Any

from turnlog.domain import jsonio
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.results import Usage
from turnlog.runner.providers.base import Listener, Provider, Reply, Request

_UNKNOWN = Usage()


class ScriptedProvider(Provider):
    """Gives one step of the script for each request, in the `openai-chat` format. A step is:

    - a text, which is an answer;
    - a pair of a tool's name and its arguments (a dict, or raw text), which is a call;
    - a list of those, which is one response. An exception in it breaks the stream there;
    - an exception, such as a `ProviderError`, which is raised;
    - a function from the `Request` to any of these.
    """

    name = model = "scripted"
    format = "openai-chat"

    def __init__(self, *script: Any, usage: Usage = _UNKNOWN) -> None:
        self.requests: list[Request] = []
        self._script = deque(script)
        self._usage = usage  # of each response

    async def respond(self, request: Request, listener: Listener) -> Reply:
        self.requests.append(request)
        step = self._step_for(request)
        text, calls = "", []
        for part in step if isinstance(step, list) else [step]:
            if isinstance(part, BaseException):
                raise part
            if isinstance(part, str):
                text += part
                for word in _words(part) if request.stream else ():
                    await listener({"content": word}, word)
            else:
                calls.append(_call(*part))
        message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
        return Reply(messages=[message], text=text, finish_reason="tool_calls" if calls else "stop", usage=self._usage)

    def _step_for(self, request: Request) -> Any:
        if not self._script:
            raise ConfigurationError(f"The script has no step for request {len(self.requests)}.")
        step = self._script.popleft()
        return step(request) if callable(step) else step


class FunctionProvider(ScriptedProvider):
    """Gives the step that `decide(messages)` returns. So a request that is sent again gets the same response."""

    def __init__(self, decide: Callable[[list[Any]], Any], *, usage: Usage = _UNKNOWN) -> None:
        if not callable(decide):
            raise ConfigurationError("A FunctionProvider takes a function from the messages to a step.")
        super().__init__(usage=usage)
        self._decide = decide

    def _step_for(self, request: Request) -> Any:
        return self._decide(request.messages)


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _call(name: str, arguments: Any) -> dict[str, Any]:
    text = arguments if isinstance(arguments, str) else jsonio.dumps(arguments).decode()
    return {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": {"name": name, "arguments": text}}
