"""The Python face of a store, whether it is embedded or remote."""

from __future__ import annotations

import asyncio
import copy
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self
from uuid import UUID

from turnlog.client.conversation import Conversation
from turnlog.client.embedded import Embedded, require_all_tenants, require_embedded
from turnlog.client.using import JoinedBackend
from turnlog.domain import jsonio
from turnlog.domain import results as r
from turnlog.domain.commands import DAY, FormatName, StateFilter
from turnlog.domain.errors import ConfigurationError
from turnlog.domain.events import Outcome
from turnlog.domain.limits import MOST_DEPTH, check_printable
from turnlog.services.operations import erasure, exports, feeds, imports, reads, repair, reports, search
from turnlog.services.operations.base import Address, Backend
from turnlog.services.operations.doctor import ShapeName
from turnlog.services.search.hits import SearchPage
from turnlog.services.served_tenant import served_tenant
from turnlog.services.transfer.imported_history import ImportResult
from turnlog.storage.polling import Pauses

if TYPE_CHECKING:
    import psycopg

    from turnlog.services.repair.reaper import Reaper


class Store:
    """A connection to turnlog, which threads may share. `turnlog.connect` makes one."""

    def __init__(self, backend: Backend) -> None:
        self._own_backend = backend

    @property
    def _backend(self) -> Backend:
        own, tenant = self._own_backend, served_tenant.get()
        follows_the_turn = tenant is not None and isinstance(own, Embedded) and not own.names_tenant
        return own.scoped(tenant, None) if follows_the_turn else own

    def scoped(self, *, tenant: str | None = None, actor: str | None = None) -> Self:
        """Get a view for another tenant or actor, on the same pool, threads and caches. It needs no closing.

        On a server only `actor` can be set, and goes on record after the key's name.
        """
        return self._on(self._own_backend.scoped(tenant, actor))

    def conversation(self, id: str) -> Conversation:
        """Name a conversation. Nothing is read or written yet; the first write creates it."""
        return Conversation(self._backend, id)

    def conversations(
        self,
        *,
        prefix: str = "",
        state: StateFilter | None = None,
        tool: str | None = None,
        older_than_seconds: float | None = None,
        owner: str | None = None,
        parent: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        order: Literal["id", "recent"] = "id",
        needs_answer: bool = False,
        agent: str | None = None,
        given_up: bool = False,
        on_hold: bool = False,
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.ConversationPage:
        """List conversations, by id or by their last message.

        `state` and `tool` select those with such a call, `older_than_seconds` those that have been idle for that
        long, and `metadata` those that have all its pairs. `needs_answer` lists those that wait for a worker, of any
        `agent` or of one, `given_up` those whose answer was given up, and `on_hold` those on which a hold was
        placed. These three begin with the oldest.
        """
        return reads.list_conversations(
            self._backend,
            Address(),
            prefix=prefix,
            owner=owner,
            parent=parent,
            metadata=None if metadata is None else jsonio.dumps_result(metadata, MOST_DEPTH).decode(),
            order=order,
            needs_answer=needs_answer,
            agent=agent,
            given_up=given_up,
            on_hold=on_hold,
            state=state,
            tool=tool,
            older_than_seconds=older_than_seconds,
            limit=limit,
            cursor=cursor,
        )

    def import_history(
        self,
        id: str,
        messages: Iterable[Any],
        format: FormatName | ShapeName | None = None,
        *,
        owner: str | int | UUID | None = None,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        created_at: datetime | str | float | None = None,
        updated_at: datetime | str | float | None = None,
    ) -> ImportResult:
        """Repair a history from elsewhere, and store it as a new conversation, in one commit. It is safe to repeat.

        A date is a `datetime` or ISO text, in UTC unless it has a zone, or seconds or milliseconds since 1970.
        Raises `ConversationExists` if the id has another history or another owner.
        """
        return imports.import_history(
            self._backend,
            Address(check_printable("conversation id", id)),
            messages=imports.as_saved(messages, format),
            format=format,
            owner=owner,
            title=title,
            metadata=metadata,
            created_at=created_at,
            updated_at=updated_at,
        )

    def calls(
        self,
        *,
        state: StateFilter | None = None,
        tool: str | None = None,
        older_than_seconds: float | None = None,
        conversation_id: str | None = None,
        outcome: Outcome | None = None,
        unsettled: bool = False,
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.CallPage:
        """List calls by conversation id, and within a conversation oldest first.

        The `unsettled` ones were aborted though their tool may have run, and nobody has found out since.
        """
        return reads.list_calls(
            self._backend,
            Address(),
            state=state,
            tool=tool,
            older_than_seconds=older_than_seconds,
            conversation_id=conversation_id,
            outcome=outcome,
            unsettled=unsettled,
            limit=limit,
            cursor=cursor,
        )

    def events(self, after: int = 0, limit: int = 100) -> r.LogPage:
        """Read the events of all conversations that follow a position in the log. An empty page is the end."""
        return feeds.read_log(self._backend, Address(), after=after, limit=limit)

    def follow(self, after: int = 0) -> Iterator[r.LogEvent]:
        """Yield the events that follow a position in the log, and wait for more."""
        pauses = Pauses()
        while True:
            page = self.events(after, 1000)
            yield from page.events
            after = page.position
            if page.events:
                pauses.reset()
            else:
                time.sleep(pauses.next())

    def repair(
        self, *, conversation_id: str | None = None, older_than_seconds: float | None = None, dry_run: bool = False
    ) -> r.SweepResult:
        """Run stale repair as an admin, on one conversation or on all."""
        return repair.admin_repair(
            self._backend,
            Address(),
            conversation_id=conversation_id,
            older_than_seconds=older_than_seconds,
            dry_run=dry_run,
        )

    def usage(
        self,
        *,
        by: Literal["model", "conversation", "turn", "owner"] = "model",
        conversation_id: str | None = None,
        since_seconds: float | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        limit: int = 100,
        cursor: str | None = None,
    ) -> r.UsagePage:
        """Sum the tokens of the reported requests, from `start` up to but not including `end`. Both need a zone."""
        return reports.read_usage(
            self._backend,
            Address(),
            by=by,
            conversation_id=conversation_id,
            since_seconds=since_seconds,
            start=start,
            end=end,
            limit=limit,
            cursor=cursor,
        )

    def health(self, *, since_seconds: float = DAY) -> r.Health:
        """Get the calls, errors, aborts, retries and latencies of each tool and provider."""
        return reports.read_health(self._backend, Address(), since_seconds=since_seconds)

    def export(self, *, owner: str, form: exports.ExportForm = "html") -> Iterator[bytes]:
        """Yield the pieces of one file with all that is stored of a person, which `turnlog import` takes back.

        Raises `NotFound` at once if there is nothing, and `Conflict` later if a removal has made the file wrong.
        """
        address = Address(check_printable("owner", owner))

        def pieces(page: exports.ExportPage) -> Iterator[bytes]:
            yield page.text.encode()
            while page.next_cursor is not None:
                page = exports.export_owner(self._backend, address, form=form, cursor=page.next_cursor)
                yield page.text.encode()

        return pieces(exports.export_owner(self._backend, address, form=form))

    def erase(self, *, owner: str) -> erasure.OwnerReceipt:
        """Erase a person's conversations, with their forks and children."""
        return erasure.erase_owner(self._backend, Address(check_printable("owner", owner)))

    def search(
        self,
        query: str,
        *,
        owner: str | None = None,
        prefix: bool = False,
        group: bool = False,
        limit: int = 20,
        cursor: str | None = None,
        wait_seconds: float = 1,
    ) -> SearchPage:
        """Find the messages and titles that have all these words, newest first.

        With `prefix`, the last word may be a beginning. With `group`, each conversation gives only its newest hit.
        It first indexes what is new, for about `wait_seconds` at most. The answer's `behind` says if more is left.
        """
        return search.search(
            self._backend,
            Address(),
            query=query,
            owner=owner,
            prefix=prefix,
            group=group,
            limit=limit,
            cursor=cursor,
            wait_seconds=wait_seconds,
        )

    @contextmanager
    def reaper(self, *, every_seconds: float = 15, all_tenants: bool = False) -> Iterator[None]:
        """While the block runs, repair stale calls, ask reconcilers and deliver webhooks, for this tenant or all."""
        reaper = self._start_reaper(every_seconds, all_tenants)
        try:
            yield
        finally:
            reaper.stop()

    def using(self, connection: psycopg.Connection[Any]) -> Self:
        """Get a store whose conversations are read and written in this connection's transaction. You commit it."""
        return self._joining(connection, None)

    def _joining(self, connection: Any, loop: asyncio.AbstractEventLoop | None) -> Self:
        return self._on(JoinedBackend(self._backend, connection, loop))

    def _on(self, backend: Backend) -> Self:
        store = copy.copy(self)
        store._own_backend = backend
        return store

    def _start_reaper(self, every_seconds: float, all_tenants: bool) -> Reaper:
        from turnlog.services.repair.reaper import Reaper  # only a store that reaps imports the scheduler

        embedded = require_all_tenants(self._backend) if all_tenants else require_embedded(self._backend, "reaper")
        if not isinstance(every_seconds, int | float) or not 0 < every_seconds < math.inf:
            raise ConfigurationError("every_seconds must be a number above 0.")
        reaper = Reaper(embedded.engine, tenant=None if all_tenants else embedded.tenant)
        reaper.start(every_seconds)
        return reaper

    def close(self) -> None:
        self._own_backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
