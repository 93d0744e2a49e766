"""A key, and what it does to one value.

An encrypted value is its key's *mark*, a random nonce, and the AES-256-GCM ciphertext with its tag. The *place* is
authenticated with it, so a value that is moved to another row does not decrypt.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from hashlib import blake2b
from operator import itemgetter

from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

from turnlog.storage.database import CIPHERTEXT

MARK = len(CIPHERTEXT) + 8  # bytes: those, and the key's id
mark_in, _nonce_of, _body_of = (itemgetter(slice(*ends)) for ends in ((0, MARK), (MARK, MARK + 12), (MARK + 12, None)))


class CipherKey:
    """A master key, the store's, or a conversation's."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        self.mark = CIPHERTEXT + self._derived(b"id")[:8]
        self._cipher = AESGCM(secret)

    @classmethod
    def new(cls) -> CipherKey:
        return cls(os.urandom(32))

    def encrypt(self, value: bytes, place: bytes) -> bytes:
        return self.mark + (nonce := os.urandom(12)) + self._cipher.encrypt(nonce, value, place)

    def decrypt(self, cell: bytes, place: bytes) -> bytes:
        """Raises `InvalidTag`, or `ValueError` if it was cut short."""
        return self._cipher.decrypt(_nonce_of(cell), _body_of(cell), place)

    def decrypt_all(self, cells: Sequence[bytes], places: Iterable[bytes]) -> list[bytes]:
        """A loop in Python would cost twice what the cipher does."""
        return list(map(self._cipher.decrypt, map(_nonce_of, cells), map(_body_of, cells), places))

    def hide(self, digest: str, scope: str) -> str:
        """Encrypt a digest so that equal ones stay equal within a scope, and can be looked up."""
        return self._deterministic.encrypt(bytes.fromhex(digest), [scope.encode()]).hex()

    def reveal(self, hidden: str, scope: str) -> str:
        return self._deterministic.decrypt(bytes.fromhex(hidden), [scope.encode()]).hex()

    def search_term(self, term: str) -> str:
        return blake2b(term.encode(), key=self._term_key, digest_size=len(term) // 2).hexdigest()

    @cached_property
    def _deterministic(self) -> AESSIV:
        return AESSIV(self._derived(b"digests"))

    @cached_property
    def _term_key(self) -> bytes:
        return self._derived(b"search")

    def _derived(self, purpose: bytes) -> bytes:
        return blake2b(purpose, key=self.secret).digest()


def key_id(mark: bytes) -> str:
    """How a key is named in a table and in a message. It tells nothing of the key."""
    return mark[len(CIPHERTEXT) : MARK].hex()
