"""The chunks that bring a page's copy of an answer up to date."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import count, zip_longest

from turnlog.ui.ai_sdk.messages import ANSWER, Json, metadata_of, step_parts
from turnlog.ui.ai_sdk.requests import UIMessage
from turnlog.ui.scenes import PageExchange, PageResponse, Scene
from turnlog.ui.watching import Watcher

_BEHIND_AN_APPROVAL = "Your message is saved, and waits for an earlier question to you. Please reload the page."


async def stream_answers(
    watcher: Watcher, ids: Sequence[str], continued: UIMessage | None = None
) -> AsyncIterator[list[Json]]:
    """Stream the answers of some exchanges, each for as long as the conversation moves on to the next."""
    for id, following in zip_longest(ids, ids[1:]):
        writer = AnswerWriter(watcher, continued)
        yield [{"type": "start", "messageId": continued.id if continued else id + ANSWER}]
        async for scene, exchange in watcher.follow(id):  # noqa: B007
            yield list(writer.update(exchange.responses)) if exchange else []
        yield [*writer.end_step(), *_ending(scene, exchange)]
        if not scene.has_moved_on(exchange, following):
            return


def failed(text: str) -> Json:
    return {"type": "error", "errorText": text}


def _ending(scene: Scene, exchange: PageExchange | None) -> Iterator[Json]:
    if exchange is not None:
        yield {"type": "message-metadata", "messageMetadata": metadata_of(exchange)}
    if (failure := scene.failure(exchange)) or exchange is None:
        yield failed(failure or "")
    elif scene.status == "stopped" and not scene.is_past(exchange):
        yield {"type": "abort"}
    elif exchange.waits:
        yield failed(_BEHIND_AN_APPROVAL)
    else:
        asks = any(call.is_open for call in exchange.calls)
        yield {"type": "finish", "finishReason": "tool-calls" if asks else "length" if exchange.is_partial else "stop"}


class AnswerWriter:
    """The protocol can add to an answer, change a call's state, and take back its last step. Nothing else."""

    def __init__(self, watcher: Watcher, continued: UIMessage | None) -> None:
        self._watcher, self._numbers = watcher, count()
        self._earlier: set[str | None] = set()  # the responses whose steps have ended
        self._step: list[Json] | None = None  # what the page has of the step that has not
        self._text: tuple[str, str] | None = None  # the kind and the id of the part that is streaming
        held = continued.parts if continued else []
        self._calls: dict[str, Json] = {part.tool_call_id: {} for part in held if part.tool_call_id}
        self._steps_held = sum(part.type == "step-start" for part in held)

    def update(self, responses: Sequence[PageResponse]) -> Iterator[Json]:
        if self._steps_held:  # the last of them is written again, since the page may have anything there
            self._earlier = {response.id for response in responses[: self._steps_held - 1] if response.id}
            self._steps_held = 0
            yield from self._reset()
        pending = [response for response in responses if response.id not in self._earlier]
        for response in (response for response in responses if response.id in self._earlier):
            for part in step_parts(self._watcher, response):
                if part.get("toolCallId") in self._calls:
                    yield from self._call(part, is_here=False)
        if self._step and not pending:
            yield from self._reset()
        for response in pending:
            yield from self._fill(step_parts(self._watcher, response))
            if response is not pending[-1]:
                self._earlier.add(response.id)
                yield from self.end_step()

    def end_step(self) -> Iterator[Json]:
        if self._step is not None:
            yield from self._end_text()
            self._step = None
            yield {"type": "finish-step"}

    def _reset(self) -> Iterator[Json]:
        self._step, self._text = [], None
        yield {"type": "reset-step"}

    def _fill(self, parts: list[Json]) -> Iterator[Json]:
        if self._step is None:
            yield {"type": "start-step"}
        elif len(parts) < len(self._step) or not all(map(_grows_into, self._step, parts)):
            yield from self._reset()
        held, self._step = self._step or [], parts
        for place, part in enumerate(parts):
            old = held[place] if place < len(held) else None
            if "toolCallId" in part:
                if old is None:
                    self._calls.pop(part["toolCallId"], None)
                yield from self._call(part, is_here=True)
            elif "text" in part and old != part:
                yield from self._write_text(part, old)
            elif old is None:
                yield {name: value for name, value in part.items() if name != "filename"}

    def _write_text(self, part: Json, old: Json | None) -> Iterator[Json]:
        if self._text is None:
            self._text = part["type"], str(next(self._numbers))
            yield {"type": f"{part['type']}-start", "id": self._text[1]}
        if delta := part["text"][len(old["text"]) if old else 0 :]:
            yield {"type": f"{part['type']}-delta", "id": self._text[1], "delta": delta}
        if part["state"] == "done":
            yield from self._end_text()

    def _end_text(self) -> Iterator[Json]:
        if self._text is not None:
            (kind, id), self._text = self._text, None
            yield {"type": f"{kind}-end", "id": id}

    def _call(self, part: Json, *, is_here: bool) -> Iterator[Json]:
        """A call of an earlier step would be shown twice if its input were sent again."""
        id, state = part["toolCallId"], part["state"]
        old, self._calls[id] = self._calls.get(id), part
        if old == part:
            return
        call = {"toolCallId": id, "providerExecuted": part["providerExecuted"]}
        if is_here and (old is None or state == "input-available"):
            yield {"type": "tool-input-available", "toolName": part["type"][5:], "input": part["input"]} | call
        if "approval" in part:
            yield {"type": "tool-approval-request", "approvalId": id, "toolCallId": id}
        if state == "output-denied":
            yield {"type": "tool-approval-response", "approvalId": id, "approved": False}
            yield {"type": "tool-output-denied", "toolCallId": id}
        elif state == "output-error":
            yield {"type": "tool-output-error", "errorText": part["errorText"]} | call
        elif state == "output-available":
            yield {"type": "tool-output-available", "output": part["output"]} | call


def _grows_into(old: Json, new: Json) -> bool:
    if old.get("state") == "streaming":
        return bool(old["type"] == new["type"] and new["text"].startswith(old["text"]))
    return bool(old["toolCallId"] == new.get("toolCallId")) if "toolCallId" in old else old == new
