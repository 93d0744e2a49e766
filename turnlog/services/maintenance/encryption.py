"""What `turnlog encrypt` does. Each step commits by itself, so a kill loses nothing, and a second run goes on."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from turnlog.domain.commands import DAY
from turnlog.domain.errors import CorruptLog
from turnlog.domain.times import micros
from turnlog.services.engine import Engine
from turnlog.storage.encryption import conversion
from turnlog.storage.encryption.ciphers import key_id
from turnlog.storage.encryption.database import UPKEEP_SECONDS, EncryptedDatabase
from turnlog.storage.queries.erasure import delete
from turnlog.storage.queries.families import Families


class Encryptor:
    def __init__(self, engine: Engine, sleep: Callable[[float], object] = time.sleep) -> None:
        database = engine.database
        assert isinstance(database, EncryptedDatabase)
        self._database, self._keys, self._sleep = database, database.keys, sleep
        self.faults: list[str] = []  # of conversations that it had to pass over

    @property
    def master_id(self) -> str:
        return key_id(self._keys.master.mark)

    def use_newest_key(self) -> None:
        """Then wait for running processes to hear of it, so that `rewrap` misses none of their keys."""
        if self._keys.master is not self._keys.newest_master:
            self._keys.rotate()
            self._sleep(3 * UPKEEP_SECONDS)

    def encrypt(self) -> Iterator[str]:
        """Yield each id whose rows it has encrypted. Once none is left in clear, a row in clear is refused."""
        if self._keys.standing.is_whole:
            return
        for stream in conversion.streams_in_clear(self._keys):
            try:
                with self._database.inner.transaction() as tx:
                    conversion.encrypt_conversation(self._keys, tx, stream)
            except CorruptLog as error:
                self.faults.append(error.detail)
            yield stream
        if not self.faults:
            self._database.inner.drop_old_values()
            self._keys.change_standing(lambda standing: standing._replace(is_whole=True))

    def rewrap(self) -> Iterator[str]:
        """Yield each conversation whose key it has rewrapped. Then forget the master keys retired a day ago."""
        cutoff = self._database.now() - micros(DAY)
        yield from conversion.rewrap_keys(self._keys, self.faults.append)
        if not self.faults and (old := [one for one in self._keys.standing.retired if one[1] < cutoff]):
            self._keys.change_standing(lambda now: now._replace(retired=[one for one in now.retired if one not in old]))

    def finish_erasures(self) -> Iterator[str]:
        """Delete what a restored backup holds of the conversations whose keys have been destroyed since."""
        for stream, destroyed in conversion.streams_with_destroyed_keys(self._keys):
            if key_id(conversion.mark_of(self._database.inner, stream) or b"") != destroyed:
                continue
            with self._database.transaction() as tx:
                if Families(tx).locked(stream) and key_id(conversion.mark_of(tx, stream) or b"") == destroyed:
                    delete(self._database, tx, stream, "restore")
            yield stream

    def scrub(self) -> None:
        """Clear what was replaced out of SQLite's files."""
        self._database.scrub()
        if self._keys.key_db is not None:
            self._keys.key_db.scrub()
