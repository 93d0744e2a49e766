"""The chunks that bring a page's copy of an answer up to date."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import count, zip_longest

from turnlog.ui.ai_sdk.messages import ANSWER, Json, metadata_of, step_parts
from turnlog.ui.ai_sdk.requests import UIMessage
from turnlog.ui.scenes import OUT_OF_DATE, PageExchange, PageResponse, Scene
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
            if writer.is_out_of_date:
                break
        yield list(writer.end_step())
        if exchange is not None:
            yield [{"type": "message-metadata", "messageMetadata": metadata_of(exchange)}]
            misses_answers = continued is not None and scene.is_past(exchange)
            cannot_reply = following is not None and exchange.asks  # see `newest_messages`
            if writer.is_out_of_date or misses_answers or cannot_reply:
                yield [failed(OUT_OF_DATE)]
                return
        if not scene.has_moved_on(exchange, following):
            yield [_ending(scene, exchange)]
            return
        yield [{"type": "finish"}]


def failed(text: str) -> Json:
    return {"type": "error", "errorText": text}


def _ending(scene: Scene, exchange: PageExchange | None) -> Json:
    if (failure := scene.failure(exchange)) or exchange is None:
        return failed(failure or "")
    if scene.status == "stopped" and not scene.is_past(exchange):
        return {"type": "abort"}
    if exchange.waits:
        return failed(_BEHIND_AN_APPROVAL)
    reason = "tool-calls" if exchange.asks else "length" if exchange.is_partial else "stop"
    return {"type": "finish", "finishReason": reason}


class AnswerWriter:
    """The protocol can add to an answer, change a call's state, and take back its last step. Nothing else."""

    def __init__(self, watcher: Watcher, continued: UIMessage | None) -> None:
        self._watcher, self._numbers = watcher, count()
        self._step: list[Json] | None = None  # what the page has of the step that has not ended
        self._text: tuple[str, str] | None = None  # the kind and the id of the part that is streaming
        held: list[list[Json]] = []
        for part in continued.parts if continued else ():
            if part.type == "step-start":
                held.append([])
            elif held:
                held[-1].append(part.model_dump(by_alias=True, include={"text", "tool_call_id"}, exclude_none=True))
        self._calls: dict[str, Json] = {one["toolCallId"]: {} for step in held for one in step if "toolCallId" in one}
        self._ended = held[:-1]
        self._rewrites = bool(held)  # the last step, since the page may have anything there
        self.is_out_of_date = False  # a step has changed since it ended

    def update(self, responses: Sequence[PageResponse]) -> Iterator[Json]:
        steps = [step_parts(self._watcher, response) for response in responses]
        earlier, pending = steps[: len(self._ended)], steps[len(self._ended) :]
        self.is_out_of_date = [*map(_outline, earlier)] != [*map(_outline, self._ended)]
        if self._rewrites or (self._step and not pending):
            self._rewrites = False
            yield from self._reset()
        if self.is_out_of_date:
            return
        for part in (part for step in earlier for part in step if "toolCallId" in part):
            yield from self._call(part, is_here=False)
        for step in pending:
            yield from self._fill(step)
            if step is not pending[-1]:
                self._ended.append(step)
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
    return all(old[name] == new.get(name) for name in ("toolCallId", "input")) if "toolCallId" in old else old == new


def _outline(step: list[Json]) -> list[str]:
    return [part[name] for part in step for name in ("text", "toolCallId") if name in part]
