"""All that a page can ask for, and how it is stored. Each wish is checked against the log, and not the page's copy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import takewhile
from typing import Any, Literal, NamedTuple

from turnlog.client.async_store import AsyncStore
from turnlog.domain import jsonio
from turnlog.domain.errors import CallExpired, Conflict, IdempotencyKeyReused, NotInInbox, TurnInProgress
from turnlog.domain.ids import minted_version
from turnlog.domain.results import Call
from turnlog.ui.scenes import LIVE, OUR_ID, PageExchange, PageQuestion, Scene
from turnlog.ui.user_messages import FORMAT, Typed, write_message
from turnlog.ui.watching import Watcher


class Decided(NamedTuple):
    approved: bool | None  # None if the user has passed it over
    reason: str | None = None


class ClientOutput(NamedTuple):
    text: str
    is_error: bool


@dataclass(slots=True)
class PageRequest:
    typed: list[Typed] = field(default_factory=list)  # the user's messages at the list's end, new or not
    change: Literal["edit", "regenerate"] | None = None  # of the last of those
    decisions: dict[str, Decided] = field(default_factory=dict)  # by call key, as are the outputs
    outputs: dict[str, ClientOutput] = field(default_factory=dict)
    id: str | None = None  # where the protocol names each request


@dataclass(frozen=True, slots=True)
class Clerk:
    """Stores one person's requests."""

    store: AsyncStore
    watcher: Watcher
    agent: str
    context: Any

    async def take(self, request: PageRequest) -> str | None:
        """Return the id of the exchange that has been asked, if one has."""
        scene = await self.watcher.look_at_rest()
        if request.change and (exchange := await self.watcher.find_far_back(scene, request.typed[-1].id)):
            await self._ask_again(scene, exchange, request)
            return exchange.id
        is_new = [not (typed.id.startswith(OUR_ID) or scene.find(typed.id)) for typed in request.typed]
        new = request.typed[len(is_new) - len(list(takewhile(bool, reversed(is_new)))) :]
        message = await write_message(self.watcher, new) if new else None  # before anything is stored
        still_waits = await self._answer_calls(scene, request, moves_on=bool(new))
        if not new:
            return None
        mode = "steer" if still_waits else "queue"
        await self._send([message], new[-1].id, once=["new"], mode=mode)
        return new[-1].id

    async def _answer_calls(self, scene: Scene, request: PageRequest, *, moves_on: bool) -> bool:
        """Say whether a call still waits. A decision that comes second is dropped, and the page is shown the first."""
        chat, still_waits = self.watcher.chat, False
        for key, call in scene.undecided.items():
            is_the_pages = call.name in self.watcher.client_tools
            with suppress(Conflict):
                if is_the_pages and (output := request.outputs.get(key)):
                    home = self.store.conversation(call.conversation_id)
                    await home.record_output(key, output.text, is_error=output.is_error)
                elif (
                    is_the_pages or (said := request.decisions.get(key)) is None or (moves_on and said.approved is None)
                ):
                    still_waits = True
                elif said.approved:
                    await self._approve(call)
                else:
                    await chat.deny(key, said.reason)
        return still_waits

    async def _approve(self, call: Call) -> None:
        try:
            await self.watcher.chat.approve(call.key)
        except CallExpired:  # until a reaper came, the page would be asked again and again
            await self.store.conversation(call.conversation_id).repair()

    async def _ask_again(self, scene: Scene, exchange: PageExchange, request: PageRequest) -> None:
        question, is_edit = exchange.question, request.change == "edit"
        if question is None:
            raise Conflict("There is no question to answer again.")
        message = await write_message(self.watcher, request.typed[-1:]) if is_edit or question.waits else None
        is_last = exchange.id == scene.exchanges[-1].id
        is_held_back = question.waits and scene.status == "stopped"
        if is_edit:
            has_come_before = await self._says(question, message)
        else:
            has_come_before = question.waits or (is_last and await self._is_being_answered(scene))
        if has_come_before and not is_held_back:
            return
        if scene.queued and not is_last:
            raise TurnInProgress("A later message is yet to be answered. Please reload the page.")
        if question.waits:
            await self.watcher.chat.withdraw(question.stored_id)
        elif scene.status in LIVE:
            raise TurnInProgress("An answer is under way. Please stop it, or wait for it.")
        else:
            await self._withdraw_regenerations(scene)
        before = None if question.waits else question.stored_id if is_edit else exchange.followed_by
        once = [request.change, request.id or scene.version, message]
        await self._send([message] if message else [], exchange.id, once=once, rewind_before=before)

    async def _says(self, question: PageQuestion, message: Any) -> bool:
        return bool(await self._stored_at(question.version, "message") == message)

    async def _is_being_answered(self, scene: Scene) -> bool:
        if scene.status == "overdue":  # the next worker will answer, unless the dead turn was no agent's
            return (await self.watcher.chat.info()).agent is not None
        return scene.status in ("answering", "due")

    async def _withdraw_regenerations(self, scene: Scene) -> None:
        """One that no worker has taken up, as after a stop, would be answered as well as this request."""
        for sent in await self.watcher.chat.inbox():
            version = minted_version(sent.id) or 0  # one that is newer than the scene may be this very request
            if version <= scene.version and not sent.parts and not await self._stored_at(version, "messages"):
                with suppress(NotInInbox):
                    await self.watcher.chat.withdraw(sent.id)

    async def _stored_at(self, version: int, name: str) -> Any:
        events = await self.watcher.chat.events(after=version - 1, before=version + 1)
        return events[0].data.get(name) if events else None

    async def _send(self, messages: Sequence[Any], client_id: str, *, once: list[Any], **options: Any) -> None:
        """Requests with the same id and the same `once` are stored once, even if they differ in their context."""
        with suppress(IdempotencyKeyReused):
            await self.watcher.chat.send(
                messages,
                FORMAT,
                agent=self.agent,
                context=self.context,
                owner=self.watcher.owner,
                client_id=client_id,
                idempotency_key="ui:" + sha256(jsonio.dumps([client_id, *once])).hexdigest(),
                **options,
            )
