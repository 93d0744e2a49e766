"""Encrypting what is written, and decrypting what a statement gives."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from typing import Any

from cryptography.exceptions import InvalidTag

from turnlog.domain.errors import CorruptLog, quoted
from turnlog.projections.base import Row, Table
from turnlog.storage.database import CIPHERTEXT, UNDECRYPTED, Params, Queryable
from turnlog.storage.encryption.ciphers import CipherKey, key_id, mark_in
from turnlog.storage.encryption.columns import BY_NAME, BY_TABLE, Column, encrypted_results, result_names
from turnlog.storage.encryption.key_store import KeyStore
from turnlog.storage.tables import EVENTS

LABEL, DIGEST = 24, 32  # characters in clear. A keyed one is longer
_UNREADABLE = (InvalidTag, ValueError)
# These are passed on unparsed. So where one does not decrypt, the cell of its row that is parsed must fail too.
_PARSED_BESIDE = {"message": "state", "own_text": "recipes", "memory": "recipes"}


def place_of(stream: str, column: Column, values: Sequence[Any]) -> bytes:
    return (_template(column) % (stream, *values)).encode()


@cache
def _template(column: Column) -> str:
    return f"%s\0{column.name}" + "\0%s" * len(column.place)


# Writing


def encrypt_rows(
    keys: KeyStore, table: Table, stream: str, rows: Sequence[Row], own_key: Callable[[], CipherKey]
) -> list[Row]:
    """`own_key` gives the conversation's. The record of an erasure outlives that, and gets the store's."""
    held, encrypted = _encrypted_cells(table), []
    for row in rows:
        cells = list(row)
        for index, column, place in held:
            if cells[index] is not None:
                key = keys.store_key if table.name == EVENTS.name and row[0] < 0 else own_key()
                at = place_of(stream, column, [row[part] for part in place])
                cells[index] = key.encrypt(cells[index], at)
        if "labels" in table.columns:
            tenant, index = stream.partition("/")[0], table.columns.index("labels")
            cells[index] = " ".join(keys.store_key.hide(label, tenant) for label in row[index].split())
        elif "digest" in table.columns:
            cells[0] = keys.store_key.hide(row[0], stream)
        encrypted.append(tuple(cells))
    return encrypted


@cache
def _encrypted_cells(table: Table) -> list[tuple[int, Column, list[int]]]:
    index = table.columns.index
    return [(index(c.name), c, [*map(index, c.place)]) for c in BY_TABLE.get(table.name, {}).values()]


def encrypt_params(keys: KeyStore, params: Params, own_key: Callable[[], CipherKey]) -> Params:
    """A parameter is encrypted or keyed as the column is whose name it has."""
    params, store_key = dict(params), keys.store_key
    for name, value in params.items():
        if name in BY_NAME and type(value) is bytes:
            place = place_of(_stream_in(params), BY_NAME[name], [params[part] for part in BY_NAME[name].place])
            params[name] = own_key().encrypt(value, place)
        elif name == "secret":
            params[name] = base64.b64encode(store_key.encrypt(value.encode(), _place_of_secret(params))).decode()
        elif name == "condition":  # see `select_search_matches`
            params[name] = " ".join(store_key.search_term(one) if one.isalnum() else one for one in value.split())
        elif name == "entries":
            params[name] = json.dumps([[*entry, _keyed_terms(store_key, terms)] for *entry, terms in json.loads(value)])
        elif name == "labels":  # see `has_label` in chat.sql
            in_clear = (lambda label: "-" * LABEL) if keys.standing.is_whole else str
            params[name] = json.dumps(
                [in_clear(one) + store_key.hide(one, params["tenant"]) for one in json.loads(value)]
            )
        elif name == "digests":
            hidden = [store_key.hide(digest, _stream_in(params)) for digest in json.loads(value)]
            params[name] = json.dumps(hidden + ([] if keys.standing.is_whole else json.loads(value)))
    return params


def _keyed_terms(key: CipherKey, terms: str) -> str:
    return " ".join(sorted(set(map(key.search_term, terms.split()))))


def _stream_in(params: Params) -> str:
    return f"{params['tenant']}/{params['conversation']}"


def _place_of_secret(row: Mapping[str, Any]) -> bytes:
    """It is bound to its address too, or whoever can change a row could have requests signed for one of theirs."""
    return "\0".join((row["tenant"], "secret", row.get("tool") or row["id"], row["url"])).encode()


# Reading


@cache
def has_encrypted_results(dialect: str, statement: str) -> bool:
    names = result_names(dialect, statement)
    return bool(encrypted_results(dialect, statement)) or "labels" in names or "secret" in names or names == ("digest",)


class EncryptedResult:
    """The rows that a statement gave, with the keys that they need."""

    def __init__(self, keys: KeyStore, source: Queryable, statement: str, params: Params, rows: list[Row]) -> None:
        self._keys, self._params, self._count = keys, params, len(rows)
        self._names = result_names(keys.main.dialect, statement)
        self._encrypted = encrypted_results(keys.main.dialect, statement)
        self._columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
        self.spans_conversations = "conversation" in self._names
        self._streams = self._find_streams() if self._encrypted else []
        wanted = {one for index, _ in self._encrypted for one in self._marks_in(self._columns[index])}
        self._found = keys.find(source, wanted)
        self._only_key = self._found.get(min(wanted)[1]) if len(wanted) == 1 else None
        is_whole = keys.standing.is_whole
        # An erasure or a conversion that commits during the read causes these too.
        self.lacking = {one for one in wanted if not self._found.get(one[1]) and (is_whole or _is_ciphertext(one[1]))}
        self.erased = {stream for stream, mark in self.lacking if mark in self._found}

    def rows(self) -> list[Row]:
        """Decrypt them, and leave out those of the `erased` conversations."""
        if self.erased:
            kept = [stream not in self.erased for stream in self._streams]
            self._columns = [list(compress(cells, kept)) for cells in self._columns]
            self._streams = list(compress(self._streams, kept))
            self._count = len(self._streams)
        self._reveal_digests()
        for index, column in self._encrypted:
            self._columns[index] = self._decrypt(column, self._columns[index])
        for unparsed, parsed in _PARSED_BESIDE.items():
            if unparsed in self._names and UNDECRYPTED in self._values(unparsed):
                self._spoil(parsed, self._values(unparsed))
        if "secret" in self._names:
            rows = (dict(zip(self._names, row, strict=True)) for row in zip(*self._columns, strict=True))
            self._columns[self._names.index("secret")] = list(map(self._secret_of, rows))
        return list(zip(*self._columns, strict=True))

    def _marks_in(self, cells: Sequence[bytes | None]) -> Iterable[tuple[str, bytes]]:
        marks = map(mark_in, filter(None, cells))
        if self.spans_conversations:
            return zip(compress(self._streams, cells), marks, strict=True)
        return zip(self._streams, set(marks), strict=False)

    def _decrypt(self, column: Column, cells: Sequence[bytes | None]) -> Sequence[bytes | None]:
        values = [self._streams, *map(self._values, column.place)]
        if self._only_key is not None and b"" not in cells:
            with suppress(*_UNREADABLE):  # then each is tried alone, to find the one at fault
                places = map(str.encode, map(_template(column).__mod__, compress(zip(*values, strict=True), cells)))
                decrypted = self._only_key.decrypt_all(list(filter(None, cells)), places)
                return decrypted if len(decrypted) == len(cells) else _among(decrypted, cells)
        rows = zip(cells, zip(*values, strict=True), strict=True)
        return [None if cell is None else self._one(column, cell, place) for cell, place in rows]

    def _one(self, column: Column, cell: bytes, place: tuple[Any, ...]) -> bytes:
        try:
            key = self._found.get(mark_in(cell))
            return key.decrypt(cell, place_of(place[0], column, place[1:])) if key else self._unkeyed(cell)
        except _UNREADABLE as error:
            if column.is_projected or self.spans_conversations:  # for `rebuild`, and the other conversations' sake
                return UNDECRYPTED
            raise _refusal(column, place, error) from None

    def _spoil(self, name: str, beside: Sequence[bytes | None]) -> None:
        pairs = zip(self._values(name), beside, strict=True)
        self._columns[self._names.index(name)] = [other if other == UNDECRYPTED else cell for cell, other in pairs]

    def _unkeyed(self, cell: bytes) -> bytes:
        if _is_ciphertext(cell):
            raise ValueError(f"is encrypted with the key {key_id(cell)}, which is lost or is another conversation's")
        if self._keys.standing.is_whole:
            raise ValueError("is in clear, in a database that is encrypted")
        return cell

    def _reveal_digests(self) -> None:
        reveal = self._keys.store_key.reveal
        try:
            if self._names[0] == "digest":
                stream = _stream_in(self._params)
                self._columns[0] = [reveal(one, stream) if len(one) > DIGEST else one for one in self._columns[0]]
            elif "labels" in self._names:
                tenant, index = self._params["tenant"], self._names.index("labels")
                self._columns[index] = [
                    " ".join(reveal(one, tenant) if len(one) > LABEL else one for one in labels.split())
                    for labels in self._columns[index]
                ]
        except _UNREADABLE:
            if self._names[0] == "digest":  # labels are projected, and now just differ from what they should be
                raise CorruptLog(f"An attachment of {quoted(_stream_in(self._params))} was changed or moved.") from None

    def _secret_of(self, row: Mapping[str, Any]) -> str:
        try:
            return self._keys.store_key.decrypt(base64.b64decode(row["secret"]), _place_of_secret(row)).decode()
        except _UNREADABLE:
            name = quoted(row.get("tool") or row["id"])
            raise CorruptLog(
                f"The row of the webhook or reconciler {name} was changed. Remove it, and add it again."
            ) from None

    def _find_streams(self) -> list[str]:
        if not self.spans_conversations:
            return [_stream_in(self._params)] * self._count
        return [
            f"{tenant}/{id}" for tenant, id in zip(self._values("tenant"), self._values("conversation"), strict=True)
        ]

    def _values(self, name: str) -> Sequence[Any]:
        """A column of the result, the last where two have the name, or else the parameter."""
        if name not in self._names:
            return [self._params[name]] * self._count
        return self._columns[len(self._names) - 1 - self._names[::-1].index(name)]


def _among(values: list[bytes], cells: Sequence[bytes | None]) -> list[bytes | None]:
    """Put values in the places of the cells that are not NULL."""
    rest = iter(values)
    return [None if cell is None else next(rest) for cell in cells]


def _is_ciphertext(cell: bytes) -> bool:
    return cell.startswith(CIPHERTEXT)


def _refusal(column: Column, place: tuple[Any, ...], error: Exception) -> CorruptLog:
    cause = error if str(error).startswith("is ") else "does not decrypt"
    where = f"{column.name} of {quoted(place[0])} at {column.place[0]} {quoted(place[1])}"
    return CorruptLog(f"The stored {where} {cause}. The row was changed, or moved there from another place.")
