"""What turns have streamed. Chunks are written under the head's lock, so that no erasure can miss one."""

from __future__ import annotations

from collections.abc import Sequence

from turnlog.domain.errors import Conflict
from turnlog.domain.ids import minted_version
from turnlog.domain.times import SECOND
from turnlog.storage.database import Params, Transaction, Write, keys_of
from turnlog.storage.event_log import PAGE_BYTES, PAGE_EVENTS
from turnlog.storage.queries import Queries
from turnlog.storage.tables import CHUNKS

KEPT_FOR = 3600 * SECOND
_STREAMS_AT_ONCE = 1000


class ChunkQueries(Queries):
    def add_next(self, stream: str, version: int, turn_id: str, chunks: Sequence[bytes], after: int) -> bool:
        """Store chunks in one statement, if the conversation is at this version and the turn has `after` so far."""
        turn, now = minted_version(turn_id), self.database.estimate_now()
        params = keys_of(stream) | {"turn_id": turn_id, "turn": turn, "version": version, "after": after}
        params |= {"earliest": now - SECOND, "latest": now + SECOND, "cutoff": now - KEPT_FOR}
        rows = [(turn, number, version, now, data) for number, data in enumerate(chunks, start=after + 1)]
        return self.database.write(Write("hold_stream", params, [(CHUNKS, rows)]))

    def add(self, stream: str, turn_id: str, chunks: Sequence[bytes], after: int | None) -> int | None:
        """Store chunks behind those so far, or behind the first `after`. Returns their number, or None if the turn
        has ended.
        """
        keys, turn = keys_of(stream), minted_version(turn_id)
        with self.database.transaction() as tx:
            if not (held := tx.query("lock_turn", keys | {"turn_id": turn_id})):
                return None
            (version, now), (count,) = held[0], tx.query("count_chunks", keys | {"turn": turn})[0]
            if (after := count if after is None else after) > count:
                raise Conflict(f"The turn has published {count} chunk(s), not {after}. Send the missing ones first.")
            if count == 0:  # so that chunks do not pile up where no reaper runs
                _delete_old(tx, keys, turn_id, now - KEPT_FOR)
            rows = [(turn, number, version, now, data) for number, data in enumerate(chunks, start=after + 1)]
            tx.insert(CHUNKS, keys["tenant"], keys["conversation"], rows)
        return int(max(count, after + len(chunks)))

    def read(self, stream: str, turn_id: str, after: int) -> tuple[list[tuple[int, bytes]], bool]:
        """Return the next chunks, each with its number, and whether more are stored behind them."""
        keys = keys_of(stream) | {"turn": minted_version(turn_id)}
        bounds = {"after": after, "limit": PAGE_EVENTS, "room": PAGE_BYTES}
        ((count,),), rows = self.database.query_all([("count_chunks", keys), ("select_chunks", keys | bounds)])
        return [(number, data) for number, data in rows], bool(rows) and count > rows[-1][0]

    def read_between(self, stream: str, turn_id: str, after: int, since: int, until: int) -> list[tuple[int, bytes]]:
        """Return up to a page's bytes of the chunks that were stored while the conversation was at these versions."""
        bounds = {"turn": minted_version(turn_id), "after": after, "since": since, "until": until}
        ((first, last),) = self.database.query("select_chunk_range", keys_of(stream) | bounds)
        if first is None:
            return []
        page = {"turn": bounds["turn"], "after": first - 1, "limit": last - first + 1, "room": PAGE_BYTES}
        return [(number, data) for number, data in self.database.query("select_chunks", keys_of(stream) | page)]

    def expire(self) -> None:
        """Delete some of the chunks of turns that ended long ago."""
        cutoff = self.database.now() - KEPT_FOR
        old = self.database.query("select_old_streams", {"cutoff": cutoff, "limit": _STREAMS_AT_ONCE})
        for tenant, conversation in dict.fromkeys(old):
            keys = {"tenant": tenant, "conversation": conversation}
            with self.database.transaction() as tx:
                live = tx.query("select_turn_id", keys)
                _delete_old(tx, keys, live[0][0] if live else None, cutoff)


def _delete_old(tx: Transaction, keys: Params, live_turn: str | None, cutoff: int) -> None:
    tx.execute("delete_old_chunks", keys | {"live": minted_version(live_turn or "") or 0, "cutoff": cutoff})
