"""Reading what `useChat`'s default transport posts."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from turnlog.domain import jsonio
from turnlog.domain.errors import InvalidRequest, quoted
from turnlog.ui.page_requests import ClientOutput, Decided, PageRequest
from turnlog.ui.user_messages import Typed, Upload


class _Posted(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)  # what an application adds is passed over


class UIApproval(_Posted):
    id: str
    approved: StrictBool | None = None
    reason: Annotated[str, Field(max_length=4000)] | None = None


class UIPart(_Posted):
    type: str
    text: str | None = None
    url: str | None = None
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    error_text: str = ""
    approval: UIApproval | None = None


class UIMessage(_Posted):
    id: Annotated[str, Field(min_length=1)]
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart]


class ChatPost(_Posted):
    id: Annotated[str, Field(min_length=1)]
    messages: Annotated[list[UIMessage], Field(min_length=1)]
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    message_id: str | None = None

    @property
    def continued(self) -> UIMessage | None:
        """The answer to which the page will add what it is streamed, as after an approval."""
        named = next((message for message in self.messages if message.id == self.message_id), self.messages[-1])
        return named if named.role == "assistant" and self.trigger == "submit-message" else None

    def read(self) -> PageRequest:
        request, last = PageRequest(), self.messages[-1]
        field = f"messages.{len(self.messages) - 1}"
        if self.continued is None:
            if last.role != "user":
                raise InvalidRequest(f"{field}.role: a page can add only a user's message, not a {last.role} one.")
            request.typed = [_typed(last, field)]
            if self.trigger == "regenerate-message":
                request.change = "regenerate"
            elif self.message_id == last.id:
                request.change = "edit"
        for part in (part for message in self.messages for part in message.parts):
            if part.state == "approval-responded" and part.approval and part.approval.approved is not None:
                request.decisions[part.approval.id] = Decided(part.approval.approved, part.approval.reason)
            elif part.state == "output-error" and part.tool_call_id:
                request.outputs[part.tool_call_id] = ClientOutput(part.error_text, is_error=True)
            elif part.state == "output-available" and part.tool_call_id:
                text = part.output if isinstance(part.output, str) else jsonio.dumps(part.output).decode()
                request.outputs[part.tool_call_id] = ClientOutput(text, is_error=False)
        return request


def _typed(message: UIMessage, field: str) -> Typed:
    parts: list[str | Upload] = []
    for index, part in enumerate(message.parts):
        place = f"{field}.parts.{index}"
        if part.type == "text" and part.text is not None:
            parts.append(part.text)
        elif part.type == "file" and part.url is not None:
            parts.append(Upload(f"{place}.url", part.url, part.media_type, part.filename))
        elif part.type in ("text", "file"):
            raise InvalidRequest(f"{place}.{'text' if part.type == 'text' else 'url'}: Field required.")
        elif not part.type.startswith("data-"):  # those are the page's own
            raise InvalidRequest(f"{place}.type: a user's message has text and files, not {quoted(part.type)}.")
    return Typed(message.id, f"{field}.parts", parts)
