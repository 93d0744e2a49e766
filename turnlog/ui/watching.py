"""Reading one person's conversation again and again, as a row of scenes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from dataclasses import replace

from turnlog.client.async_conversation import AsyncConversation
from turnlog.client.conversation import STREAM_PAUSE
from turnlog.domain.errors import Conflict, NotFound, UnknownConversation
from turnlog.formats.display.parts import FilePart, ReasoningPart, TextPart
from turnlog.projections.messages.results import MessagePage, ShownMessage
from turnlog.services.operations.drafts import ResponseDraft
from turnlog.storage.polling import Pauses
from turnlog.ui.scenes import PageExchange, Scene, Staging, queued_exchanges

WINDOW = 1000  # messages
_MOST_WINDOWS = 20  # in which a message to edit is looked for
_STOP_SECONDS = 5


def no_such_chat() -> NotFound:
    return NotFound("There is no such chat.")


class Watcher:
    """One request's view of a conversation. One that does not exist is empty, and anyone else's is not found."""

    def __init__(self, chat: AsyncConversation, owner: str, client_tools: Collection[str], files_path: str) -> None:
        self.chat, self.owner, self.client_tools, self.files_path = chat, owner, client_tools, files_path
        self._draft: ResponseDraft | None = None  # the last one
        self._streamed: list[TextPart | ReasoningPart] = []
        self._messages: list[ShownMessage] = []
        self._epoch, self._has_older = 0, False
        self._scene = Scene()

    def url_of(self, file: FilePart) -> str | None:
        return self.files_path + file.id if file.id else file.url

    async def exists(self) -> bool:
        return await self._read_draft(None) is not None

    async def look(self) -> Scene:
        """The draft is read first. So if the messages are of its version, all that lies between them is too."""
        before = self._draft
        self._draft = draft = await self._read_draft(before.after if before else None)
        if draft is None:
            return Scene()
        self._streamed = _joined([] if draft.restarts else self._streamed, draft.parts)
        if before is None or (before.version, before.status) != (draft.version, draft.status):
            await self._read_stored(draft)
        answers = (message for message in reversed(self._messages) if message.role == "assistant")
        is_stored = (answer := next(answers, None)) is not None and answer.version > draft.version
        return self._scene.with_draft([] if is_stored else self._streamed)

    async def look_at_rest(self) -> Scene:
        """Give a turn that was just stopped a moment to end."""
        deadline, pauses = time.monotonic() + _STOP_SECONDS, Pauses(longest=STREAM_PAUSE)
        while True:
            scene = await self.look()
            if (scene.is_steady and scene.status != "stopping") or time.monotonic() >= deadline:
                return scene
            await asyncio.sleep(pauses.next())

    async def follow(self, id: str) -> AsyncIterator[tuple[Scene, PageExchange | None]]:
        """Yield a scene and the exchange in it after every look, until that is over or gone."""
        pauses, last = Pauses(longest=STREAM_PAUSE), None
        while True:
            scene = await self.look()
            yield scene, (exchange := scene.find(id))
            if exchange is None or scene.is_over(exchange):
                return
            reached = self._draft and (self._draft.after, self._draft.version)
            if reached != last:
                pauses.reset()
            last = reached
            await asyncio.sleep(pauses.next())

    async def older(self, before: str) -> tuple[list[PageExchange], bool]:
        """Give the exchanges that lead up to a message, and say whether there are still older ones."""
        page = await self.chat.messages(limit=WINDOW, before=before)
        staging = Staging(self.chat.id, self.client_tools, (), "idle")
        return _whole(staging.exchanges(page.messages), page.has_older), page.has_older

    async def find_far_back(self, scene: Scene, id: str) -> PageExchange | None:
        exchanges, has_older = scene.exchanges, self._has_older
        for _ in range(_MOST_WINDOWS):
            found = next((exchange for exchange in reversed(exchanges) if exchange.id == id), None)
            if found or not has_older:
                return found
            if not exchanges or (oldest := exchanges[0].question) is None:
                break
            exchanges, has_older = await self.older(oldest.stored_id)
        raise Conflict("That message is too far back to be changed.")

    async def _read_draft(self, after: str | None) -> ResponseDraft | None:
        try:
            draft = await self.chat.draft(after)
        except UnknownConversation:
            return None
        if draft.owner != self.owner:
            raise no_such_chat()
        return draft

    async def _read_stored(self, draft: ResponseDraft) -> None:
        waiting = await self.chat.waiting_calls()
        page = await self._read_messages()
        stored = Staging(self.chat.id, self.client_tools, waiting, draft.status).exchanges(self._messages)
        self._scene = Scene(
            _whole(stored, self._has_older),
            queued_exchanges(page.waiting),
            {call.key: call for call in waiting if not call.approved},
            draft.status,
            page.version,
            is_steady=page.version == draft.version,
        )

    async def _read_messages(self) -> MessagePage:
        """After the first time, only the last exchange and what follows it are read."""
        last = max((place for place, message in enumerate(self._messages) if message.role == "user"), default=0)
        if kept := self._messages[:last]:
            page = await self.chat.messages(limit=WINDOW, after=kept[-1].id)
            if page.epoch == self._epoch and not page.has_newer:
                self._messages = kept + page.messages
                return page
        page = await self.chat.messages(limit=WINDOW)
        self._messages, self._epoch, self._has_older = page.messages, page.epoch, page.has_older
        return page


def _whole(exchanges: list[PageExchange], has_older: bool) -> list[PageExchange]:
    """Leave out responses whose question lies before the window."""
    return exchanges[1:] if has_older and len(exchanges) > 1 and exchanges[0].question is None else exchanges


def _joined(
    held: list[TextPart | ReasoningPart], new: list[TextPart | ReasoningPart]
) -> list[TextPart | ReasoningPart]:
    if held and new and held[-1].type == new[0].type:
        return [*held[:-1], replace(held[-1], text=held[-1].text + new[0].text), *new[1:]]
    return held + new
