"""Reading a run's input. Its state, tools and context are the page's own, and reach no model."""

from __future__ import annotations

from itertools import takewhile
from typing import Annotated, Any

from ag_ui import core as ag
from pydantic import BaseModel, Field, StrictBool

from turnlog.domain.commands import Command, checked
from turnlog.domain.errors import InvalidRequest
from turnlog.ui.page_requests import ClientOutput, Decided, PageRequest
from turnlog.ui.user_messages import Typed, Upload


class ApprovalPayload(Command):
    """Any other field is refused: a call whose arguments the page has edited must not run as it was."""

    approved: StrictBool
    reason: Annotated[str, Field(max_length=4000)] | None = None


class ForwardedProps(BaseModel):
    """A list that ends with an old question may only be stale, so a page says when it means more."""

    edit: StrictBool = False
    regenerate: StrictBool = False


def read_run(run: ag.RunAgentInput) -> PageRequest:
    request = PageRequest(id=run.run_id)
    said = [(place, one) for place, one in enumerate(run.messages) if one.role not in ("system", "developer")]
    for place, message in takewhile(lambda entry: entry[1].role == "user", reversed(said)):
        assert isinstance(message, ag.UserMessage)
        request.typed.insert(0, _typed(message, f"messages.{place}.content"))
    props = _part_of(
        ForwardedProps, run.forwarded_props if isinstance(run.forwarded_props, dict) else {}, "forwardedProps"
    )
    if props.edit or props.regenerate:
        request.change = "edit" if props.edit else "regenerate"
        if not request.typed:
            raise InvalidRequest(f"messages: to {request.change}, end the list with the user's message.")
    for place, entry in enumerate(run.resume or ()):
        if entry.status == "cancelled":
            request.decisions[entry.interrupt_id] = Decided(None)
        else:
            payload = _part_of(ApprovalPayload, entry.payload or {}, f"resume.{place}.payload")
            request.decisions[entry.interrupt_id] = Decided(payload.approved, payload.reason)
    for given in (one for one in run.messages if isinstance(one, ag.ToolMessage)):
        request.outputs[given.tool_call_id] = ClientOutput(given.error or _text(given), bool(given.error))
    return request


def _part_of(model: Any, value: object, field: str) -> Any:
    try:
        return checked(model, value)
    except InvalidRequest as error:
        raise InvalidRequest(f"{field}.{error.detail}") from None


def _typed(message: ag.UserMessage, field: str) -> Typed:
    if isinstance(message.content, str):
        return Typed(message.id, field, [message.content])
    return Typed(
        message.id, field, [_part(part, f"{field}.{place}.source") for place, part in enumerate(message.content)]
    )


def _part(part: ag.ContentPart, field: str) -> str | Upload:
    if isinstance(part, ag.TextPart):
        return part.text
    source, name = part.source, part.metadata.get("filename") if isinstance(part.metadata, dict) else None
    url = {"data": f"data:;base64,{source.value}", "url": source.value}.get(source.type, "")
    media_type = source.mime_type or ("image/*" if part.type == "image" else "")
    return Upload(field, url, media_type, name if isinstance(name, str) else None)


def _text(message: ag.ToolMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(
        part.text if isinstance(part, ag.TextPart) else f"[{part.type} left out]" for part in message.content
    )
